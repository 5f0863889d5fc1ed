"""The task configs, installed as `lm_eval_claimtasks.task_yamls`."""
