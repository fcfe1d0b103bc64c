#![cfg(test)]

mod files;
mod journal;
mod lease;

use heartwood_project::{Host, Lease, Project, User};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A confirmed project, and the folder around it.
fn project() -> (Project, TempDir) {
    let around = tempfile::tempdir().unwrap();
    let root = around.path().join("study");
    std::fs::create_dir(&root).unwrap();
    let state = Some(around.path().join("state"));
    let project = Project::at(
        &root,
        User {
            stores: None,
            homes: vec![],
            state,
            temporary: vec![],
            platform: Default::default(),
            policy_file: None,
            config: None,
            signer_registry: None,
            skill_sources: None,
        },
    )
    .unwrap();
    project.confirm().unwrap();
    (project, around)
}

fn host(name: &str) -> Host {
    Host { name: name.into(), boot_id: format!("boot of {name}"), network: "net".into() }
}

/// Claims the project for a service that has died already, since nothing listens on its socket.
fn claim(project: &Project, host: &Host, take_over: bool) -> heartwood_protocol::Result<Lease> {
    Ok(Lease::claim(project, host, &heartwood_protocol::random_hex(16), take_over)?.unwrap())
}
