# Trains a small network on two ranks with DistributedDataParallel, on data that it makes up.
# It saves a checkpoint every few steps, and when it is stopped. Delete the job, raise STEPS and apply this again: it resumes.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train-pytorch
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template: &pod
        metadata:
          # With Istio's sidecar, the job would never end.
          labels: {sidecar.istio.io/inject: "false"}
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.15.0-cuda13.4-cudnn9-runtime
              command: [torchrun, /app/train.py]
              env:
                - {name: STEPS, value: "20"}
                - {name: SAVE_EVERY, value: "5"}
                - {name: PAUSE_SECONDS, value: "0"}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                # The next line asks for GPUs. Uncomment it, and set nprocPerNode to the same number.
                # limits: {nvidia.com/gpu: 1}
              volumeMounts:
                - {name: app, mountPath: /app}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - {name: app, configMap: {name: train-pytorch}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: train-pytorch}}
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template: *pod
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train-pytorch
spec:
  # Pods on several nodes mount it. Add a storageClassName if the default class cannot do that.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: train-pytorch
data:
  train.py: |
    import os
    import signal
    import socket
    import sys
    import threading
    import time
    import uuid

    import torch
    import torch.distributed as dist

    STEPS, PAUSE = int(os.environ["STEPS"]), float(os.environ["PAUSE_SECONDS"])
    SAVE_EVERY = int(os.environ["SAVE_EVERY"])
    CHECKPOINT = "/checkpoints/latest.pt"


    def crash(*error):
        # A restart waits for every rank, and a clean shutdown of a broken process group is slow, or hangs.
        sys.__excepthook__(*error)
        sys.stderr.flush()
        os._exit(1)


    sys.excepthook = crash

    gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if gpu else "cpu")
    if gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if gpu else "gloo")
    rank, size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.5)

    # One rank reads for all, so that all go on from the same step.
    shared = [torch.load(CHECKPOINT, map_location="cpu") if rank == 0 and os.path.exists(CHECKPOINT) else None]
    dist.broadcast_object_list(shared)
    done = 0
    if saved := shared[0]:
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
        if rank == 0:
            print(f"resumed from step {done}", flush=True)


    def save(step):
        # The rename is atomic: a rank that dies here leaves the last checkpoint whole.
        with open(f"{CHECKPOINT}.{uuid.uuid4().hex}", "wb") as file:
            torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, CHECKPOINT)


    # A pod that is stopped gets SIGTERM, and then its terminationGracePeriodSeconds to save.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(done + 1, STEPS + 1):
        # Each rank makes up a batch of its own.
        torch.manual_seed(step * size + rank)
        x = torch.randn(256, 4, device=device)
        loss = torch.nn.functional.mse_loss(parallel(x), x.sin().sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        # The ranks get the signal at different moments, so they agree on the last step.
        totals = torch.tensor([loss.item(), float(stopping.is_set())], device=device)
        dist.all_reduce(totals)
        total, stops = totals.tolist()
        if rank == 0:
            if stops or step % SAVE_EVERY == 0 or step == STEPS:
                save(step)
            print(f"step {step} loss {total / size:.4f}", flush=True)
        if stops:
            # With 0, the job would count as done.
            os._exit(128 + signal.SIGTERM)
        time.sleep(PAUSE)

    weights = sum(p.sum().item() for p in model.parameters())
    print(f"rank {rank} of {size} on {socket.gethostname()} ends with weights that sum to {weights:.6f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()
