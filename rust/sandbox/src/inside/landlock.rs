//! Landlock, as a second wall behind either tier where the kernel has it.
//!
//! It can only add to what is allowed, so it cannot hide a folder inside the project. It does keep
//! a mistake in the mounts or in the supervisor from reaching anything outside the policy.

use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use crate::{Access, Method, Policy};

const KNOWN: ABI = ABI::V9;

pub(super) fn restrict_self(policy: &Policy, method: Method) -> Result<(), RulesetError> {
    // The first version refuses every rename between folders, which breaks too much. It is passed
    // over, like a kernel that has none.
    let usable = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::Refer);
    let Ok(ruleset) = usable else { return Ok(()) };

    let is_in_project = |path: &Path| path.starts_with(&policy.project) && path != policy.project;
    // What is read-only in the project is covered by the project's rule, and may be a link.
    let with = |wanted: &'static [Access]| {
        policy
            .rules
            .iter()
            .filter(|(path, access)| {
                wanted.contains(access) && !(is_in_project(path) && **access == Access::Read)
            })
            .map(|(path, _)| path.as_path())
    };
    // These belong to the mount namespace, and listing its bare folders reveals nothing.
    let own =
        |paths: &'static [&str]| paths.iter().filter(|_| method.has_namespaces()).map(Path::new);
    // Only in a mount namespace are these the stand-ins.
    let covers =
        policy.secrets.iter().filter(|(_, cover)| cover.is_some() && method.has_namespaces());
    // The supervisor answers `stat` and listings by writing to the caller's memory.
    let memory = policy.supervises_status(method).then_some("/proc");
    ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(KNOWN))?
        .scope(Scope::from_all(KNOWN))?
        .create()?
        .add_rules(path_beneath_rules(
            with(&[Access::Read])
                .chain([Path::new("/proc")])
                .chain(covers.map(|(path, _)| path.as_path())),
            AccessFs::from_read(KNOWN),
        ))?
        .add_rules(path_beneath_rules(
            with(&[Access::Write, Access::Device])
                .chain(own(&["/tmp", "/dev/shm"]))
                .chain(["/dev/pts", "/dev/ptmx"].map(Path::new)),
            AccessFs::from_all(KNOWN),
        ))?
        .add_rules(path_beneath_rules(memory, AccessFs::WriteFile))?
        .add_rules(path_beneath_rules(own(&["/"]), AccessFs::ReadDir))?
        .restrict_self()
        .map(drop)
}
