//! End-to-end tests of the binary. Most use real toolkits, which are downloaded into target/tmp/toolkits.
//!
//! `command_line`, `configuration`, `missing_toolkits`, `pipelines` and `planning` need no toolkit, network or Docker.

mod bundles;
mod cache;
mod cache_edits;
mod cached_projects;
mod cluster;
mod command_line;
mod conda;
mod configuration;
mod containers;
mod dependencies;
mod differential;
mod engines;
mod fake_gpu;
mod fix;
mod inspect;
mod install;
mod investigation;
mod isolation;
mod jobs;
mod manual;
mod missing_toolkits;
mod pipelines;
mod planning;
mod programs;
mod projects;
mod pull_request_job;
mod releases;
mod retargeting;
mod server;
mod snapshots;
mod support;
mod unattended;
mod verdicts;
