# An all-reduce on Open MPI, with a rank on the launcher and on each of two more pods.
# The launcher's log names their hosts. It needs mpi-distributed in the option trainer-runtimes.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: allreduce-trainjob
spec:
  runtimeRef:
    name: mpi-distributed
  trainer:
    numNodes: 3
    command:
      - mpirun
      - python
      - -c
      - |
        import socket
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        total = world.allreduce(world.rank + 1)
        print(f"rank {world.rank} of {world.size} on {socket.gethostname()} has the sum {total}", flush=True)
