//! How Skills and specialists look. A Skill's own text stays on its line, or behind a bar.

use anstyle::Style;
use heartwood_present as present;
use heartwood_protocol::skills::{ListedSkill, Script, SkillReview, SkillSource, Skills};
use heartwood_protocol::{Diagnostic, Specialist};
use heartwood_skills::Published;

use super::render::{self, BOLD, DIM, RED, YELLOW};
use super::safe;

pub(crate) fn list(skills: &Skills) -> String {
    let section = |title: &str, rows: String| {
        if rows.is_empty() { rows } else { format!("{BOLD}{title}{BOLD:#}\n{rows}\n") }
    };
    let mut text = section("In this project", skills.installed.iter().map(listed).collect());
    text += &section("On offer", skills.available.iter().map(listed).collect());
    text += &section(
        "Sources",
        skills.sources.iter().map(source).collect::<String>() + &problem(&skills.problem),
    );
    if skills.sources.is_empty() && skills.problem.is_none() {
        text += "No signed source is registered here.\n";
    }
    text + "To read one:  heartwood skills inspect NAME\n"
}

fn listed(skill: &ListedSkill) -> String {
    let by = skill.source.as_ref().map(|source| format!(" by {source}")).unwrap_or_default();
    let version =
        skill.version.as_ref().map(|version| format!(" {version:.30}")).unwrap_or_default();
    let facts = safe::line(&format!("{version} ({}{by})", present::skills::origin(skill.origin)));
    let cut = if skill.description.chars().count() > 200 { " ..." } else { "" };
    let about = Some(&skill.description).filter(|text| !text.is_empty());
    let about = about.map(|text| format!("    {}{cut}\n", safe::line(&format!("{text:.200}"))));
    format!(
        "  {}{DIM}{facts}{DIM:#}\n{}{}",
        safe::line(&skill.name),
        about.unwrap_or_default(),
        problem(&skill.problem)
    )
}

fn source(SkillSource { id, location, expires_at, problem: fault }: &SkillSource) -> String {
    let until = expires_at.as_ref().map(|at| format!(", signed until {}", render::time(at)));
    format!(
        "  {id} {DIM}({}{}){DIM:#}\n{}",
        safe::line(location),
        until.unwrap_or_default(),
        problem(fault)
    )
}

fn problem(error: &Option<Diagnostic>) -> String {
    let lines = |error: &Diagnostic| {
        format!(
            "    {RED}{}{RED:#}\n    hint: {}\n",
            safe::line(&error.to_string()),
            safe::line(&error.hint)
        )
    };
    error.iter().map(lines).collect()
}

pub(crate) fn scripts(skill: &SkillReview) -> String {
    let shown = |script: &Script| {
        let text = script.text.as_deref().unwrap_or("(It is not text, or is too long to show.)");
        let lines: String = text.lines().map(|line| render::barred(line, Style::new())).collect();
        format!("{BOLD}{}{BOLD:#}\n{lines}\n", safe::line(&script.path))
    };
    skill.scripts.iter().map(shown).collect()
}

/// What decides the approval comes last, where it is on screen.
pub(crate) fn review(skill: &SkillReview) -> String {
    let mut text = format!("{BOLD}What the agent is told{BOLD:#}\n");
    text.extend(skill.instructions.lines().map(|line| render::barred(line, Style::new())));
    text += &format!("\n{BOLD}Files{BOLD:#}\n");
    text.extend(skill.files.iter().map(|file| {
        let mark = if file.executable { " (executable)" } else { "" };
        format!(
            "  {DIM}{:>9} bytes{DIM:#}  {}{DIM}{mark}{DIM:#}\n",
            file.size,
            safe::line(&file.path)
        )
    }));
    let held = if skill.is_installed { " (in this project)" } else { "" };
    text += &format!("\n{BOLD}The Skill `{}`{BOLD:#}{held}\n", skill.name);
    text.extend(
        present::skills::terms(skill)
            .iter()
            .map(|(name, value)| format!("  {name:<16}{}\n", safe::line(value))),
    );
    text += "\n";
    text.extend(
        skill.warnings.iter().map(|warning| format!("{YELLOW}{}{YELLOW:#}\n", safe::line(warning))),
    );
    text + present::skills::LIMITS + "\n"
}

pub(crate) fn published(published: &Published) -> String {
    let Published { repository, trusted_root, version, expires_at, skills, .. } = published;
    let mut text = format!("Published release {version} in {}\n", safe::line(repository));
    text.extend(skills.iter().map(|skill| {
        let revoked = if skill.revoked { format!(" {RED}revoked{RED:#}") } else { String::new() };
        let digest = skill.tree_sha256.as_ref().map(ToString::to_string).unwrap_or_default();
        format!("  {} {}{revoked} {DIM}{digest}{DIM:#}\n", skill.name, safe::line(&skill.version))
    }));
    text + &format!(
        "Its Skills stop working on {} unless you publish again before then.\n\
         To trust it, a registry needs a copy of {}\n",
        render::time(expires_at),
        safe::line(trusted_root)
    )
}

pub(crate) fn specialists() -> String {
    let row = |specialist: Specialist| {
        format!("  {:<26}{}\n", specialist.name(), specialist.listed().description)
    };
    format!("{}\n{}\n", Specialist::ALL.map(row).concat(), present::skills::SPECIALIST_LIMITS)
}
