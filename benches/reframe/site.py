"""ReFrame's description of this machine, with as many builds at once as the others get."""

import os

JOBS = int(os.environ["JOBS"])
PARTITION = {"name": "default", "scheduler": "local", "launcher": "local", "environs": ["builtin"], "max_jobs": JOBS}
site_configuration = {
    "systems": [{"name": "here", "hostnames": [".*"], "max_local_jobs": JOBS, "partitions": [PARTITION]}],
}
