# Prometheus rules for jobtick. docs/reference/metrics.md describes the metrics and the scrape job that they assume.
# Every replica of the dashboard reports the same figures, so the rules take the `max` across instances.
groups:
  - name: jobtick
    rules:
      - alert: JobtickNotScraped
        expr: absent(up{job="jobtick"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No jobtick dashboard answers, so no other rule here can fire.

      - alert: JobtickRedisDown
        expr: max by (job) (jobs_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The dashboard cannot use Redis.

      - alert: JobtickNoTicker
        expr: max by (job) (jobs_problems{kind="no-ticker"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ticker is making progress, so no slot becomes a run.

      - alert: JobtickNoWorker
        expr: max by (job) (jobs_problems{kind="no-worker"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A queue that is in use has no worker.

      - alert: JobtickRefusedByRedis
        expr: max by (job, kind) (jobs_problems{kind=~"worker-refused|unannounced"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Redis refuses a command that jobtick needs ({{ $labels.kind }}). `jobtick check` says which."

      - alert: JobtickRedisTrouble
        expr: max by (job, kind) (jobs_problems{kind=~"redis-down|emptied|clock-step|mismatched"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Redis, or the way in which it is used, is amiss ({{ $labels.kind }}). `jobtick check` says how."

      - alert: JobtickScheduleFailing
        expr: max by (job, schedule) (jobs_schedule_failing) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.schedule }} failed or missed a slot, and has not succeeded since."

      - alert: JobtickTaskFailures
        expr: max by (job, task) (jobs_task_failures) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} enqueued runs of {{ $labels.task }} have failed. Retry or dismiss them."

      # For what has no series of its own: schedules and tasks beyond the caps.
      - alert: JobtickOthersFailing
        expr: |
          max by (job) (
            jobs_failing
            - on (job, instance) (sum by (job, instance) (jobs_schedule_failing) or on (job, instance) 0 * jobs_failing)
            - on (job, instance) (count by (job, instance) (jobs_task_failures > 0) or on (job, instance) 0 * jobs_failing)
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} schedules or tasks with no series of their own are failing."

      - alert: JobtickOverdueOrBroken
        expr: max by (job, kind) (jobs_problems{kind=~"overdue|broken|slow|fast|dangling|skipping|late|calendar-ends|unknown-task|paused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} schedules or tasks have the problem {{ $labels.kind }}. `jobtick check` names them."

      - alert: JobtickOutboxStuck
        expr: max by (job) (jobs_problems{kind="outbox"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rows of an outbox are not reaching Redis. `jobtick check` says why."

      - alert: JobtickQueueStalled
        expr: max by (job, queue) (jobs_queue_oldest_wait_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A run has waited {{ $value | humanizeDuration }} in queue {{ $labels.queue }}."

      - alert: JobtickRunsStartLate
        expr: histogram_quantile(0.95, max by (job, le) (rate(jobs_run_lateness_seconds_bucket[30m]))) > 60
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than one run in twenty starts over a minute late.
