# Plain Open MPI. The TrainJob's command, such as mpirun, runs on the launcher,
# which is also the first node, and reaches the others through their sshd.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mpi-distributed
  labels:
    trainer.kubeflow.org/framework: mpi
spec:
  mlPolicy:
    # Trainer takes this as the number of launchers. A TrainJob sets its own numNodes.
    numNodes: 1
    mpi:
      mpiImplementation: OpenMPI
      numProcPerNode: 1
      # Only then does Kueue count the pods rightly.
      runLauncherAsNode: true
      sshAuthMountPath: /home/mpiuser/.ssh
  template:
    spec:
      # sshd never ends, so the launcher alone decides.
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      network: {publishNotReadyAddresses: true}
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  # The group may read the job's SSH key.
                  securityContext: &pod
                    runAsNonRoot: true
                    runAsUser: 1000
                    fsGroup: 1000
                  containers:
                    - name: node
                      # Trainer's own image with Open MPI 5, mpi4py and sshd.
                      image: &image ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
                      command: [/usr/sbin/sshd, -D, -e, -f, /home/mpiuser/.sshd_config]
                      readinessProbe:
                        tcpSocket: {port: 2222}
                        periodSeconds: 2
        - name: launcher
          dependsOn: [{name: node, status: Ready}]
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  securityContext: *pod
                  containers:
                    - name: node
                      image: *image
