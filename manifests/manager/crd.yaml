# internal/runs has the same fields. There is no status subresource, so one write makes a whole run, and a backup restores it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingruns.charm.training-operator
spec:
  group: charm.training-operator
  scope: Namespaced
  names: {kind: TrainingRun, listKind: TrainingRunList, plural: trainingruns, singular: trainingrun}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.kind}
        - {name: User, type: string, jsonPath: .status.user}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Position, type: integer, jsonPath: .status.position}
        - {name: Starts-By, type: string, jsonPath: .status.startsBy}
        - {name: GPUs, type: integer, jsonPath: .status.gpus}
        - {name: Restarts, type: integer, jsonPath: .status.restarts}
        - {name: Age, type: date, jsonPath: .spec.submitted}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: The record of one training job, which outlives it. Only the charm's manager writes it.
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              description: The job.
              properties:
                kind: *text
                name: *text
                uid: *text
                submitted: &time {type: string, format: date-time}
            status:
              type: object
              properties:
                state: {type: string, description: Where the job is in its life.}
                reason: {type: string, description: "What it waits for, or why it is stuck or has failed."}
                message: {type: string, description: "The same in words, with the remedy."}
                remedy: *text
                user: {type: string, description: Who submitted the job. It is missing if the manager was down then.}
                partOf: {type: string, description: The AppWrapper whose run counts the same pods.}
                queue: *text
                position: {type: integer, description: "Its place in its queue, from 1. Beyond 50 it is rounded up."}
                startsBy: {type: string, format: date-time, description: When it starts if all jobs ahead of it run to their time limits.}
                stuck: {type: boolean, description: Whether a queued job needs more than waiting.}
                awaits:
                  type: object
                  description: The quota that it waits for.
                  properties:
                    scope: *text
                    pools: &texts {type: array, items: *text}
                admission:
                  type: object
                  description: The quota that it holds.
                  properties:
                    scope: *text
                    pools: *texts
                    gpus: &whole {type: integer, format: int64}
                    since: *time
                    endsBy: *time
                gpus: {type: integer, format: int64, description: The GPUs that it asks for.}
                restarts: {type: integer, description: Its attempts after the first.}
                endTime: *time
                attempts:
                  type: array
                  description: The first attempt, and the latest ones.
                  items:
                    type: object
                    properties:
                      number: *whole
                      start: *time
                      end: *time
                      nodes: *texts
                      nodeCount: *whole
                      reason: *text
                      message: *text
                      excused: {type: boolean, description: "Whether it crashed on a suspect node, and so used up no restart."}
                      rank:
                        type: object
                        description: The first rank to fail, or else one that was stopped.
                        properties:
                          pod: *text
                          podUID: *text
                          batchJobUID: *text
                          node: *text
                          container: *text
                          restarts: *whole
                          exitCode: *whole
                          lastLines: *text
                silentSince: {type: string, format: date-time, description: When a silent job last logged a line.}
                hangs: {type: integer, description: The attempts that hang-timeout has ended.}
                suspects:
                  type: array
                  description: Its evidence against nodes.
                  items:
                    type: object
                    properties:
                      node: *text
                      evidence: *text
                      since: *time
                      certain: {type: boolean}
                avoidsNone: {type: boolean, description: "Whether it has waited for other nodes for so long that it may use any."}
                gpuSeconds: {type: integer, format: int64, description: What its pods have held until countedUntil.}
                gpuSecondsByType: &byType {type: object, additionalProperties: *whole}
                countedUntil: {type: string, format: date-time, description: When one of its pods last got or gave back GPUs.}
                holding: *byType
                periods:
                  type: array
                  description: When it held those GPUs.
                  items:
                    type: object
                    properties:
                      type: *text
                      from: *time
                      to: *time
                      gpuSeconds: *whole
                dropped:
                  type: object
                  description: The totals of runs that were dropped to keep the history within its bound.
                  properties:
                    runs: *whole
                    lastSubmitted: *time
                    pending: *texts
                    tallies:
                      type: array
                      items:
                        type: object
                        properties:
                          queue: *text
                          user: *text
                          type: *text
                          from: *time
                          to: *time
                          gpuSeconds: &number {type: number}
                          jobs: *number
                          started: *number
                          failures: *number
                          waitSeconds: *number
                          longestWait: *number
