//! `skills` and `specialists`. Looking needs no service; deciding does, since it is recorded.

use heartwood_client::Client;
use heartwood_project::User;
use heartwood_protocol::methods::{
    DeclineSkill, InspectSkill, InstallSkill, RefreshSkills, RemoveSkill,
};
use heartwood_protocol::skills::{SkillLocator, SkillOrigin, SkillReview};
use heartwood_protocol::{Code, Command, Exit, Result, Specialist};
use heartwood_skills::{Library, Publication};
use serde_json::json;

use super::{Context, turn};
use crate::args::{Consent, Offered, Publish, Skills, Specialists};
use crate::terminal::{self, Output, render_skills as render, safe};

pub(super) fn run(
    command: Skills,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    let show = |skill: SkillReview| output.either(&skill, || render::review(&skill));
    match command {
        Skills::Publish(wanted) => publish(wanted, output)?,
        Skills::List => {
            let skills = Library(&context()?.project).list()?;
            output.either(&skills, || render::list(&skills));
        }
        Skills::Refresh { source } => refresh(&context()?, source)?,
        Skills::Inspect { offered, installed, scripts } => {
            let skill = inspect(&context()?, offered, installed)?;
            if scripts {
                output.text(&render::scripts(&skill));
            }
            show(skill)
        }
        Skills::InspectLocal { path } => show(review(&context()?, &SkillLocator::Local { path })?),
        Skills::Install { offered: Offered { name, source }, consent } => {
            install(&context()?, SkillLocator::Source { name, source }, consent)?
        }
        Skills::InstallLocal { path, consent } => {
            install(&context()?, SkillLocator::Local { path }, consent)?
        }
        Skills::Remove { name } => {
            let skills = confirmed(&context()?)?.call(RemoveSkill { name: name.clone() })?;
            output.either(&skills, || format!("Removed `{}`.\n", safe::line(&name)));
        }
    }
    Ok(Exit::Done)
}

pub(super) fn specialists(
    command: Option<Specialists>,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    if let Some(Specialists::Consult { specialist, question }) = command {
        return turn::send(&context()?, Command::Consult { specialist, question });
    }
    let all = Specialist::ALL.map(Specialist::listed);
    output.either(&json!({ "specialists": all }), || {
        render::specialists()
            + "To ask one:  heartwood specialists consult statistics \"Is this test right?\"\n"
    });
    Ok(Exit::Done)
}

fn confirmed(context: &Context) -> Result<&Client> {
    context.project.confirmation().map(|_| &context.client)
}

fn review(context: &Context, wanted: &SkillLocator) -> Result<SkillReview> {
    let library = Library(&context.project);
    library.review(&library.find(wanted)?)
}

/// What a source offers, or else what the project has.
fn inspect(
    context: &Context,
    Offered { name, source }: Offered,
    installed: bool,
) -> Result<SkillReview> {
    let held = || review(context, &SkillLocator::Project { name: name.clone() });
    if installed {
        return held();
    }
    let may_be_held = source.is_none();
    review(context, &SkillLocator::Source { name: name.clone(), source }).or_else(|error| {
        match error.code {
            Code::NoSuchSkill if may_be_held => held(),
            Code::SourceUnavailable if may_be_held => held().map_err(|_| error),
            _ => Err(error),
        }
    })
}

fn refresh(context: &Context, only: Option<String>) -> Result<()> {
    let skills = confirmed(context)?.call(RefreshSkills { source: only.clone() })?;
    let read =
        skills.sources.iter().filter(|source| only.as_ref().is_none_or(|id| *id == source.id));
    if let Some(problem) = read.filter_map(|source| source.problem.clone()).next() {
        context.output.text(&render::list(&skills));
        return Err(problem);
    }
    context.output.either(&skills, || render::list(&skills));
    Ok(())
}

fn install(context: &Context, skill: SkillLocator, consent: Consent) -> Result<()> {
    context.project.confirmation()?;
    let was_shown = consent.expected_tree_sha256.is_none();
    let tree_sha256 = consent.expected_tree_sha256.map_or_else(|| ask(context, &skill), Ok)?;
    let skill = context.client.call(InstallSkill { skill, tree_sha256 })?;
    skill.warnings.iter().filter(|_| !was_shown).for_each(|warning| terminal::warn(warning));
    context.output.either(&skill, || {
        let label = if skill.origin == SkillOrigin::Local { ", as unreviewed" } else { "" };
        format!(
            "Installed `{}`{label}. The agent can load it from your next message on.\n",
            skill.name
        )
    });
    Ok(())
}

/// Shows the Skill, and returns the digest that was approved.
fn ask(context: &Context, wanted: &SkillLocator) -> Result<String> {
    // Through the service, which records a refusal.
    let skill = context.client.call(InspectSkill(wanted.clone()))?;
    let SkillReview { name, tree_sha256, .. } = &skill;
    context.output.text(&render::review(&skill));
    if !context.output.json && terminal::is_attended() {
        if terminal::confirm(&format!("\nInstall `{name}`?")) {
            return Ok(tree_sha256.to_string());
        }
        context.client.call(DeclineSkill { tree_sha256: tree_sha256.clone() })?;
    }
    Err(Code::NeedsConsent.says(
        format!("`{name}` was not installed, since you have not approved it"),
        format!(
            "to approve this content, run the command again with `--approve \
             --expected-tree-sha256 {tree_sha256}`"
        ),
    ))
}

fn publish(wanted: Publish, output: Output) -> Result<()> {
    let publication = Publication {
        skills: wanted.folder,
        repository: wanted.repository,
        keys: wanted.keys,
        valid_days: wanted.valid_days,
        revoke: wanted.reason.map(|reason| (wanted.revoke, reason)),
        rotate_keys: wanted.rotate_keys,
        built_from: wanted.source_repository.zip(wanted.source_revision),
    };
    let published = heartwood_skills::publish(&publication, &User::from_environment()?)?;
    published.warnings.iter().for_each(|warning| terminal::warn(warning));
    output.either(&published, || render::published(&published));
    Ok(())
}
