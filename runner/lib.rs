//! A CUDA compatibility test matrix. Data flows down this list, and imports point up it.

pub mod files;
pub mod memo;
pub mod settings;
pub mod text;

pub mod progress;

pub mod cuda;
pub mod record;

pub mod binary;
pub mod diagnose;

pub mod config;

pub mod plan;

pub mod toolkit;

pub mod build;

pub mod gpu;

pub mod report;

pub mod session;

pub mod cli;
