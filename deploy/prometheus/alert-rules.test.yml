# promtool test rules alert-rules.test.yml
# Two replicas of the dashboard report each figure. Each rule is quiet at first, and then fires once.
rule_files: [alert-rules.yml]
evaluation_interval: 1m
tests:
  - name: JobtickNotScraped
    interval: 1m
    input_series:
      - {series: 'up{job="jobtick",instance="a"}', values: '1x9 0x20'}
      - {series: 'up{job="jobtick",instance="b"}', values: '1x9 0x20'}
    alert_rule_test:
      - {alertname: JobtickNotScraped, eval_time: 12m}
      - alertname: JobtickNotScraped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No jobtick dashboard answers, so no other rule here can fire."

  - name: JobtickRedisDown
    interval: 1m
    input_series:
      - {series: 'jobs_redis_up{job="jobtick",instance="a"}', values: '1x9 0x20'}
      - {series: 'jobs_redis_up{job="jobtick",instance="b"}', values: '1x9 0x20'}
    alert_rule_test:
      - {alertname: JobtickRedisDown, eval_time: 11m}
      - alertname: JobtickRedisDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: critical}
            exp_annotations:
              summary: "The dashboard cannot use Redis."

  - name: JobtickNoTicker
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="no-ticker"}', values: '0x9 1x20'}
      - {series: 'jobs_problems{job="jobtick",instance="b",kind="no-ticker"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickNoTicker, eval_time: 11m}
      - alertname: JobtickNoTicker
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: critical}
            exp_annotations:
              summary: "No ticker is making progress, so no slot becomes a run."

  - name: JobtickNoWorker
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="no-worker"}', values: '0x9 1x20'}
      - {series: 'jobs_problems{job="jobtick",instance="b",kind="no-worker"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickNoWorker, eval_time: 13m}
      - alertname: JobtickNoWorker
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: critical}
            exp_annotations:
              summary: "A queue that is in use has no worker."

  - name: JobtickRefusedByRedis
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="worker-refused"}', values: '0x9 1x20'}
      - {series: 'jobs_problems{job="jobtick",instance="b",kind="worker-refused"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickRefusedByRedis, eval_time: 11m}
      - alertname: JobtickRefusedByRedis
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: jobtick, kind: worker-refused, severity: critical}
            exp_annotations:
              summary: "Redis refuses a command that jobtick needs (worker-refused). `jobtick check` says which."

  - name: JobtickRedisTrouble
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="emptied"}', values: '0x9 1x20'}
      - {series: 'jobs_problems{job="jobtick",instance="b",kind="emptied"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickRedisTrouble, eval_time: 11m}
      - alertname: JobtickRedisTrouble
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: jobtick, kind: emptied, severity: critical}
            exp_annotations:
              summary: "Redis, or the way in which it is used, is amiss (emptied). `jobtick check` says how."

  - name: JobtickScheduleFailing
    interval: 1m
    input_series:
      - {series: 'jobs_schedule_failing{job="jobtick",instance="a",schedule="backup"}', values: '0x9 1x20'}
      - {series: 'jobs_schedule_failing{job="jobtick",instance="b",schedule="backup"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickScheduleFailing, eval_time: 9m}
      - alertname: JobtickScheduleFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: jobtick, schedule: backup, severity: warning}
            exp_annotations:
              summary: "backup failed or missed a slot, and has not succeeded since."

  - name: JobtickTaskFailures
    interval: 1m
    input_series:
      - {series: 'jobs_task_failures{job="jobtick",instance="a",task="charge"}', values: '0x9 3x20'}
      - {series: 'jobs_task_failures{job="jobtick",instance="b",task="charge"}', values: '0x9 3x20'}
    alert_rule_test:
      - {alertname: JobtickTaskFailures, eval_time: 9m}
      - alertname: JobtickTaskFailures
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: jobtick, task: charge, severity: warning}
            exp_annotations:
              summary: "3 enqueued runs of charge have failed. Retry or dismiss them."

  - name: JobtickOthersFailing
    interval: 1m
    input_series:
      - {series: 'jobs_failing{job="jobtick",instance="a"}', values: '2x9 6x20'}
      - {series: 'jobs_failing{job="jobtick",instance="b"}', values: '2x9 6x20'}
      - {series: 'jobs_schedule_failing{job="jobtick",instance="a",schedule="backup"}', values: '1x30'}
      - {series: 'jobs_schedule_failing{job="jobtick",instance="b",schedule="backup"}', values: '1x30'}
      - {series: 'jobs_task_failures{job="jobtick",instance="a",task="charge"}', values: '3x30'}
      - {series: 'jobs_task_failures{job="jobtick",instance="b",task="charge"}', values: '3x30'}
    alert_rule_test:
      - {alertname: JobtickOthersFailing, eval_time: 9m}
      - alertname: JobtickOthersFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: warning}
            exp_annotations:
              summary: "4 schedules or tasks with no series of their own are failing."

  - name: JobtickOverdueOrBroken
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="overdue"}', values: '0x9 2x20'}
      - {series: 'jobs_problems{job="jobtick",instance="b",kind="overdue"}', values: '0x9 2x20'}
    alert_rule_test:
      - {alertname: JobtickOverdueOrBroken, eval_time: 13m}
      - alertname: JobtickOverdueOrBroken
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: jobtick, kind: overdue, severity: warning}
            exp_annotations:
              summary: "2 schedules or tasks have the problem overdue. `jobtick check` names them."

  - name: JobtickOutboxStuck
    interval: 1m
    input_series:
      - {series: 'jobs_problems{job="jobtick",instance="a",kind="outbox"}', values: '0x9 1x20'}
    alert_rule_test:
      - {alertname: JobtickOutboxStuck, eval_time: 9m}
      - alertname: JobtickOutboxStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: warning}
            exp_annotations:
              summary: "Rows of an outbox are not reaching Redis. `jobtick check` says why."

  - name: JobtickQueueStalled
    interval: 1m
    input_series:
      - {series: 'jobs_queue_oldest_wait_seconds{job="jobtick",instance="a",queue="mail"}', values: '0+60x30'}
      - {series: 'jobs_queue_oldest_wait_seconds{job="jobtick",instance="b",queue="mail"}', values: '0+60x30'}
    alert_rule_test:
      - {alertname: JobtickQueueStalled, eval_time: 19m}
      - alertname: JobtickQueueStalled
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: jobtick, queue: mail, severity: warning}
            exp_annotations:
              summary: "A run has waited 22m 0s in queue mail."

  - name: JobtickRunsStartLate
    interval: 1m
    input_series:
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="a",le="60.0"}', values: '0+10x40 400+8x80'}
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="b",le="60.0"}', values: '0+10x40 400+8x80'}
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="a",le="300.0"}', values: '0+10x40 400+10x80'}
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="b",le="300.0"}', values: '0+10x40 400+10x80'}
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="a",le="+Inf"}', values: '0+10x40 400+10x80'}
      - {series: 'jobs_run_lateness_seconds_bucket{job="jobtick",instance="b",le="+Inf"}', values: '0+10x40 400+10x80'}
    alert_rule_test:
      - {alertname: JobtickRunsStartLate, eval_time: 40m}
      - alertname: JobtickRunsStartLate
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: jobtick, severity: warning}
            exp_annotations:
              summary: "More than one run in twenty starts over a minute late."
