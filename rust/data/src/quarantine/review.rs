//! The checks of a run's outputs. Each is made once, and kept beside the outputs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::write_private;
use heartwood_protocol::checks::{Checked, Correction, DeclaredOutput, Rule, Verdict};
use heartwood_protocol::data::{Output, OutputReview, Rehearsed, RunReview};
use heartwood_protocol::{Code, Digest, Result, wire};
use serde::{Deserialize, Serialize};

use super::collecting::MAX_OUTPUTS;
use super::names::{numbered, plain_path};
use super::{ERRORS, Held};
use crate::check::{Checker, Context, Earlier, Fact};
use crate::digest::digest;
use crate::values::with_real_values;

const MAX_COPIED_BYTES: u64 = 1 << 20;
const MAX_CORRECTIONS: usize = 1000;

/// All of a check but the comparison with earlier releases.
#[derive(Serialize, Deserialize)]
struct Kept {
    version: u32,
    checked: Checked,
    facts: Vec<Fact>,
    copy: Option<(Output, Vec<Fact>)>,
}

/// An output or its suppressed copy, with its checks.
pub(super) struct Choice {
    pub output: Output,
    pub checked: Checked,
    pub facts: Vec<Fact>,
    pub is_suppressed: bool,
    pub corrections: Vec<Correction>,
    pub file: PathBuf,
}

impl Choice {
    /// Fails unless it still has its digest.
    pub(super) fn open(&self) -> Result<File> {
        open(&self.file, &self.output)
    }
}

impl Held<'_> {
    pub fn review(self, rule: Rule) -> Result<RunReview> {
        let checker = Checker::new(Some(self.project), rule)?;
        let earlier = checker.earlier()?;
        let review = |output: &Output| {
            let (mut own, mut copy) = self.choices(output, &checker, rule)?;
            [&mut own].into_iter().chain(&mut copy).for_each(|it| it.compare(&earlier, rule));
            let suppressed =
                copy.filter(|it| it.checked.verdict == Verdict::Clear).map(|it| it.output);
            Ok(OutputReview { suppressed, ..self.shown(&own) })
        };
        let (outputs, policy) = (
            self.run.outputs.iter().map(review).collect::<Result<_>>()?,
            self.project.deployment()?.data,
        );
        Ok(RunReview {
            folder: self.files().to_string_lossy().into_owned(),
            run: self.run,
            rule,
            is_rule_pinned: policy.rule.is_some(),
            needs_second_check: policy.second_check.is_some(),
            outputs,
        })
    }

    pub(super) fn shown(&self, choice: &Choice) -> OutputReview {
        OutputReview {
            output: choice.output.clone(),
            checked: choice.checked.clone(),
            declared: self.declared(&choice.output).cloned(),
            corrections: choice.corrections.clone(),
            suppressed: None,
            rehearsed: self.rehearsed.as_ref().map(|_| match self.rehearsed(&choice.output.name) {
                Some(then) if then.sha256 == choice.output.sha256 => Rehearsed::Same,
                Some(_) => Rehearsed::Different,
                None => Rehearsed::Absent,
            }),
        }
    }

    fn rehearsed(&self, name: &str) -> Option<&Output> {
        self.rehearsed.iter().flatten().find(|output| output.name == name)
    }

    /// What the rehearsal made under the name of the output with this digest, if that is small.
    pub fn read_rehearsed(&self, sha256: &Digest) -> Option<Vec<u8>> {
        let output = self.run.outputs.iter().find(|output| output.sha256 == *sha256)?;
        let then = self.rehearsed(&output.name).filter(|then| then.bytes <= MAX_COPIED_BYTES)?;
        std::fs::read(self.rehearsal().join(&then.name)).ok()
    }

    /// Up to `limit` bytes, and whether there are more.
    pub fn read(&self, sha256: &Digest, rule: Rule, limit: u64) -> Result<(Vec<u8>, bool)> {
        let (output, file) = match self.run.outputs.iter().find(|output| output.sha256 == *sha256) {
            Some(output) => (output.clone(), self.files().join(&output.name)),
            None => self
                .find(sha256, &Checker::new(Some(self.project), rule)?, rule)
                .map(|it| (it.output, it.file))?,
        };
        let mut content = Vec::new();
        open(&file, &output)?
            .take(limit)
            .read_to_end(&mut content)
            .map_err(storage("read", &file))?;
        Ok((content, output.bytes > limit))
    }

    /// `None` takes back all of the output's corrections.
    pub fn correct(
        &mut self,
        sha256: &Digest,
        correction: Option<Correction>,
        rule: Rule,
    ) -> Result<()> {
        let found = self.find(sha256, &Checker::new(Some(self.project), rule)?, rule)?;
        let is_there = |Correction { table, column, row, .. }: &Correction| {
            let table = found.checked.tables.iter().find(|it| it.number == *table);
            table.is_some_and(|it| {
                (1..=it.headings.len()).contains(column)
                    && row.is_none_or(|row| (1..=it.rows.len()).contains(&row))
            })
        };
        if found.is_suppressed
            || !correction.iter().all(is_there)
            || self.corrections.len() >= MAX_CORRECTIONS && correction.is_some()
        {
            return Err(Code::BadInput.says(
                format!("`{}` has no such cell that can be corrected", found.output.name),
                "name a table, a column and a row that its review shows; a run takes 1,000 corrections",
            ));
        }
        let is_replaced = |old: &Correction| {
            correction.as_ref().is_none_or(|new| {
                (new.table, new.column) == (old.table, old.column)
                    && (new.row.is_none() || new.row == old.row)
            })
        };
        self.corrections.retain(|(of, old)| of != sha256 || !is_replaced(old));
        self.corrections.extend(correction.map(|it| (sha256.clone(), it)));
        self.save()
    }

    /// It has not been compared with earlier releases.
    pub(super) fn find(&self, sha256: &Digest, checker: &Checker, rule: Rule) -> Result<Choice> {
        let is_it = |output: &&Output| output.sha256 == *sha256;
        for output in self.run.outputs.iter().find(is_it).into_iter().chain(&self.run.outputs) {
            let (own, copy) = self.choices(output, checker, rule)?;
            if let Some(found) = [own].into_iter().chain(copy).find(|it| is_it(&&it.output)) {
                return Ok(found);
            }
        }
        Err(Code::OutputChanged.says(
            format!(
                "no output of `{}`, nor its copy under the rule {rule}, has that digest",
                self.run.id
            ),
            "review the run again, and give a digest and the rule that are shown",
        ))
    }

    fn choices(
        &self,
        output: &Output,
        checker: &Checker,
        rule: Rule,
    ) -> Result<(Choice, Option<Choice>)> {
        let corrections = self.corrections(output);
        // A larger one gets no copy, and need not be checked again after each release.
        let wants_copy = output.bytes <= MAX_COPIED_BYTES;
        let context = Context {
            declared: self.declared(output),
            corrections: &corrections,
            wants_copy,
            totals: if wants_copy { checker.totals()? } else { &[] },
            round: 0,
        };
        let datasets = Vec::from_iter(with_real_values(self.project)?.into_iter().map(|it| it.id));
        // Another build may check otherwise.
        let build = Path::new("/proc/self/exe").metadata().and_then(|it| it.modified()).ok();
        let key = Digest::of(wire::line(&(build, output, rule, context, datasets)));
        let (file, record) =
            (self.files().join(&output.name), self.folder().join("checks").join(key.hex()));
        let copy_file = record.with_extension("copy");
        let Kept { mut checked, facts, copy, .. } = match read_versioned(&record)? {
            Some(kept) => kept,
            None => {
                let examined = checker.examine(&output.name, &mut open(&file, output)?, context)?;
                record.parent().map(ensure_folder).transpose()?;
                let keep = |(content, facts): (Vec<u8>, _)| {
                    let copy = Output {
                        name: output.name.clone(),
                        bytes: content.len() as u64,
                        sha256: Digest::of(&content),
                    };
                    write_private(&copy_file, &content).map(|()| (copy, facts))
                };
                let kept = Kept {
                    version: 1,
                    checked: examined.checked,
                    facts: examined.facts,
                    copy: examined.copy.map(keep).transpose()?,
                };
                write_private(&record, &wire::line(&kept)).map(|()| kept)?
            }
        };
        if output.name.starts_with("errors")
            && numbered(ERRORS).take(MAX_OUTPUTS).any(|name| name == output.name)
        {
            checked
                .unexamined
                .push("it holds errors and warnings, whose messages can quote a row".to_owned());
        }
        let copy = copy.map(|(output, facts)| Choice {
            output,
            checked: Checked::default(),
            facts,
            is_suppressed: true,
            corrections: corrections.clone(),
            file: copy_file,
        });
        Ok((
            Choice {
                output: output.clone(),
                checked,
                facts,
                is_suppressed: false,
                corrections,
                file,
            },
            copy,
        ))
    }

    pub(super) fn declared(&self, output: &Output) -> Option<&DeclaredOutput> {
        self.run.declared.iter().find(|it| plain_path(&it.file) == output.name)
    }

    fn corrections(&self, output: &Output) -> Vec<Correction> {
        self.corrections
            .iter()
            .filter(|(of, _)| *of == output.sha256)
            .map(|(_, it)| it.clone())
            .collect()
    }
}

impl Choice {
    /// This settles its verdict.
    pub(super) fn compare(&mut self, earlier: &Earlier, rule: Rule) {
        earlier.compare(Some(&self.output.sha256), &self.facts, rule, &mut self.checked);
    }
}

fn open(file: &Path, output: &Output) -> Result<File> {
    let opened = File::open(file).ok().filter(|_| digest(file).as_ref() == Some(&output.sha256));
    opened.ok_or_else(|| {
        Code::OutputChanged
            .says(format!("`{}` has changed in quarantine", output.name), "run the code again")
    })
}
