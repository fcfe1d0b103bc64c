//! Verifications, checkpoints, signers and reports, as text.

use heartwood_present as present;
use heartwood_present::audit::Table;
use heartwood_protocol::evidence::{
    Sealed, SignerMode, SignerProfile, Signers, Verification, Verified, chain_title,
};
use heartwood_protocol::report::Report;
use unicode_width::UnicodeWidthStr;

use super::safe;

/// A table that is wider is written a row at a time.
const WIDTH: usize = 100;

pub(crate) fn chain(chain: &Verified) -> String {
    let head = chain.head.as_ref().map(|head| format!(", ending in {head}")).unwrap_or_default();
    format!("  {}: {} entries{head}\n", chain_title(chain.id.as_str()), chain.records)
}

pub(crate) fn verification(verified: &Verification, extended: Option<&Sealed>) -> String {
    let chains: String = verified.sessions.iter().chain([&verified.project]).map(chain).collect();
    let extended = extended.map(|checkpoint| {
        format!("It extends this checkpoint, which is valid.\n{}", sealed(checkpoint))
    });
    format!(
        "The record is intact.\n{chains}{}{}",
        extended.unwrap_or_default(),
        lines(&verified.notes)
    )
}

pub(crate) fn sealed(sealed: &Sealed) -> String {
    present::audit::terms(sealed)
        .map(|(name, value)| format!("  {name:<12} {}\n", safe::line(&value)))
        .concat()
}

pub(crate) fn signers(signers: &Signers) -> String {
    let Some(registry) = &signers.registry else {
        return "No signer is set up. Ask whoever administers Heartwood here, or \
             run `heartwood signer init-local`.\n"
            .to_owned();
    };
    let active = signers.active().map(|profile| &profile.name);
    let profile = |SignerProfile { name, mode, endpoint, identity, .. }: &SignerProfile| {
        let marks = [
            (active == Some(name), ", in use"),
            (signers.default_profile.as_ref() == Some(name), ", the default"),
            (*mode == SignerMode::Development, ", for development"),
        ];
        let marks: String =
            marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
        format!(
            "{name}{marks}\n  {}\n  {} {}\n",
            safe::line(endpoint),
            identity.algorithm.name(),
            identity.public_key_sha256
        )
    };
    let gone = signers.selected_profile.as_ref().filter(|_| active.is_none()).map(|name| {
        format!(
            "This project names `{}`, which is not among them. Select another.\n",
            safe::line(name)
        )
    });
    let profiles: String = signers.profiles.iter().map(profile).collect();
    format!("Signers in {}\n{profiles}{}", safe::line(registry), gone.unwrap_or_default())
}

pub(crate) fn verdict(report: &Report) -> String {
    let failures = report.failures.iter().map(|error| {
        format!("  {}\n    {}\n", safe::line(&error.to_string()), safe::line(&error.hint))
    });
    format!("{}.\n{}", present::audit::verdict(report), failures.collect::<String>())
}

pub(crate) fn report(report: &Report) -> String {
    let tables: String = present::audit::tables(report).iter().map(table).collect();
    format!("{}{}{tables}", verdict(report), lines(&report.notes))
}

fn table(Table { title, columns, rows }: &Table) -> String {
    let head = columns.iter().map(|name| (*name).to_owned()).collect();
    let cells = rows.iter().map(|row| row.iter().map(|cell| safe::line(cell)).collect());
    let all: Vec<Vec<String>> = [head].into_iter().chain(cells).collect();
    let widths: Vec<_> = (0..columns.len())
        .map(|at| all.iter().map(|row| row[at].width()).max().unwrap_or(0) + 2)
        .collect();
    let aligned = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()));
        format!("  {}\n", padded.collect::<String>().trim_end())
    };
    // The first three cells say when, where and who, or what route it is.
    let stacked = |row: &Vec<String>| {
        let (start, rest) = row.split_at(row.len().min(3));
        let rest = columns.iter().skip(start.len()).zip(rest).filter(|(_, cell)| !cell.is_empty());
        let rest: Vec<_> = rest
            .map(
                |(name, cell)| {
                    if *name == "What" { cell.clone() } else { format!("{name}: {cell}") }
                },
            )
            .collect();
        format!("  {}\n    {}", start.join("  "), rest.join(". ")).trim_end().to_owned() + "\n"
    };
    let body: String = match widths.iter().sum::<usize>() <= WIDTH || columns.len() <= 3 {
        _ if rows.is_empty() => "  None is on the record.\n".to_owned(),
        true => all.iter().map(aligned).collect(),
        false => all[1..].iter().map(stacked).collect(),
    };
    format!("\n{title}\n{body}")
}

fn lines(notes: &[String]) -> String {
    notes.iter().map(|note| safe::line(note) + "\n").collect()
}
