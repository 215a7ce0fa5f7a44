//! Cluster features, tested with real environment modules and a real Slurm.

use crate::support::*;
use std::process::{Command, Stdio};

#[test]
fn a_toolkit_can_come_from_an_environment_module() {
    if !has("environment modules", "test -r /etc/profile.d/modules.sh") {
        return;
    }
    let yaml = "toolkits: { site: { module: cuda/12.8, ccbin: x86_64-conda-linux-gnu-g++ }, gone: { module: cuda/1.0, optional: true } }\narchs: sm_90\ncases: a.cu";
    let mut project = Project::new(&[("matrix.yaml", yaml), ("a.cu", HELLO)]);
    project.write("../modules/cuda/12.8", &format!("#%Module\nprepend-path PATH {}/bin\n", project.prefix("12.8")));
    project.set("MODULEPATH", project.outside("modules"));
    project.matrix("run").exits(0).shows(&[("a/site", "built"), ("a/gone", "unavailable")]).says("module avail");
}

#[test]
fn slurm_builds_runs_merges_and_cancels() {
    if !has("Slurm", "test -x /usr/sbin/slurmctld") {
        return;
    }
    let cases = "cases: [a.cu, broken.cu, { name: slow, commands: { build: 'touch BEGUN; sleep 600' } }]";
    let yaml = format!("toolkits: 12.4\narchs: sm_90\nslurm: {{ partition: gpu, gres: 'gpu:1', shards: 2 }}\n{cases}");
    let mut project = crate::fake_gpu::with_fake_driver(Project::new(&[("a.cu", HOST_ONLY), ("broken.cu", "broken")]));
    project.write("matrix.yaml", &yaml.replace("BEGUN", project.outside("begun").to_str().unwrap()));
    let mut cluster = Command::new(repository("tests/setup/slurm.sh"));
    cluster.arg(project.outside("slurm")).args([free_port(), free_port()].map(|port| port.to_string()));
    let _cluster = Server(cluster.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    project.set("SLURM_CONF", project.outside("slurm/slurm.conf"));
    eventually("the node is idle", || {
        project.outside("slurm/slurmd.pid").exists() && project.sh("sinfo -h -o %T || true").contains("idle")
    });

    // Defaults that a user might have set. They would hide the jobs from `matrix`, or the driver from the jobs.
    let settings = [("SQUEUE_PARTITION", "none"), ("SCANCEL_PARTITION", "none"), ("SBATCH_EXPORT", "NONE")];
    settings.iter().for_each(|(name, value)| project.set(name, value));
    let unset_defaults = "unset SQUEUE_PARTITION SCANCEL_PARTITION;";
    project
        .matrix("run --slurm --require-gpu --case !slow")
        .exits(1)
        .shows(&[("a", "passed"), ("broken", "failed compile")]);

    for is_cancelled_in_slurm in [true, false] {
        let mut child = project.spawn("run --slurm --case slow");
        eventually("the build is under way", || std::fs::remove_file(project.outside("begun")).is_ok());
        if is_cancelled_in_slurm {
            project.sh(&format!("{unset_defaults} scancel --name matrix-build"));
        } else {
            signal(&child, "INT");
        }
        assert_eq!(child.wait().unwrap().code(), Some(3));
        project.matrix("report").shows(&[("slow", "error")]);
        eventually("no job is left", || project.sh(&format!("{unset_defaults} squeue -h")).is_empty());
    }
}
