"""All use of lm_eval's private attributes and methods. Contract tests cover each one."""
