//! Rates a shell command from its syntax tree. Whatever is not understood is not low.

use std::path::Path;

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Code, Risk, is_in};
use heartwood_sandbox::Access;
use tree_sitter::{Node, Parser};

use super::{CHANGES_INSTRUCTIONS, Rating, Situation, Target, is_instructions};

/// No argument makes these write a file or run a program.
const READERS: &str = "basename cat cd cmp column comm cut date df diff dirname du echo egrep false fgrep fold grep head join \
    ls md5sum nl nproc paste pwd realpath rev seq sha256sum sleep stat tac tail tr true uname wc which zcat";

/// These compute, and may write anywhere in the project.
const WORKERS: &str = "R Rscript awk cp file gawk gunzip gzip jq jupyter mkdir printf pytest python python3 sed sort tar \
    tee test touch uniq unzip";
const DESTROYERS: &str = "chmod chown ln mv rm rmdir shred truncate unlink";
const PRIVILEGED: &str = "dd doas docker mkfs mount sbatch srun su sudo";
const NETWORKERS: &str =
    "aws conda curl ftp gcloud git gsutil mamba micromamba nc pip pip3 rsync scp sftp ssh wget";

/// Syntax that has no effect of its own. The shell can be made to run commands through most of
/// the rest, such as arithmetic and tests.
const INERT: &str = "program list pipeline command command_name redirected_statement file_redirect file_descriptor word \
    string string_content raw_string number concatenation comment negated_command";

struct Reader<'a> {
    source: &'a str,
    situation: &'a Situation<'a>,
    worst: Rating,
    /// It does more than read, and write to files that are named.
    runs_code: bool,
    changes_folder: bool,
    /// What it names to a program that may write.
    targets: Vec<Target>,
    /// The first program of those that remove or replace what they are given.
    destroyer: Option<String>,
}

pub(crate) fn rate(source: &str, situation: &Situation) -> Rating {
    if !situation.is_confined {
        return Rating::new(Risk::High, "unsandboxed: it can do anything that you can");
    }
    let mut parser = Parser::new();
    let tree = parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()
        .and_then(|()| parser.parse(source, None));
    let worst = Rating::new(Risk::Low, "only reads, in the sandbox; the model sees what it prints");
    let (runs_code, changes_folder, targets, destroyer) = Default::default();
    let mut reader =
        Reader { source, situation, worst, runs_code, changes_folder, targets, destroyer };
    match tree.filter(|tree| !tree.root_node().has_error()) {
        Some(tree) => reader.read(tree.root_node()),
        None => reader.unknown("the command cannot be parsed"),
    }
    // The parser passes over these as space, where bash takes them for part of a word.
    if source.contains(|c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c)) {
        reader.unknown("it holds characters that do not show");
    }
    reader.runs_code |= ["\\ ", "\\\t", "\\\n"].iter().any(|escape| source.contains(escape));

    let Reader { mut worst, runs_code, targets, destroyer, .. } = reader;
    let at_stake = situation.at_stake(&targets);
    if !at_stake.is_empty() {
        let loss = match destroyer {
            Some(name) => Rating::new(Risk::High, format!("`{name}` removes or alters files")),
            None => Rating::new(Risk::Medium, "it may change the files that it names"),
        };
        worst = Rating { at_stake, ..loss }.or_higher(worst);
    }
    if runs_code && worst.risk == Risk::Low {
        worst.reason = "runs in the sandbox with no network, and can be undone".to_owned();
    }
    if let Some(exposed) = situation.what_is_exposed().filter(|_| runs_code) {
        worst = worst.or_higher(Rating::new(
            Risk::Medium,
            format!("it could change any file, and {exposed}"),
        ));
    }
    if situation.has_network {
        worst = worst
            .or_higher(Rating::new(Risk::Medium, "it can send data to the hosts that you allowed"));
    }
    worst
}

impl Reader<'_> {
    /// Without recursion, since the nesting is the model's to choose.
    fn read(&mut self, root: Node) {
        let mut left = vec![root];
        while let Some(node) = left.pop() {
            match node.kind() {
                "command" => self.command(node),
                "file_redirect" => self.redirect(node),
                "comment" if !self.starts_a_word(node) => {
                    self.unknown("what looks like a comment would be run")
                }
                "function_definition" => self.unknown("it defines its own commands"),
                "variable_assignment" if self.is_steering(node) => {
                    self.unknown("it changes which programs are run")
                }
                kind => self.runs_code |= !is_in(INERT, kind),
            }
            left.extend(
                node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev(),
            );
        }
    }

    fn command(&mut self, node: Node) {
        let Some(program) = node.child_by_field_name("name").and_then(|name| self.literal(name))
        else {
            return self.unknown("which program it runs is decided as it runs");
        };
        let words: Vec<_> = node.children_by_field_name("argument", &mut node.walk()).collect();
        let arguments: Vec<_> = words.iter().filter_map(|word| self.literal(*word)).collect();
        let has = |wanted: &str| arguments.iter().any(|argument| is_in(wanted, argument));
        let is_plain = !program.contains('/') && !(self.situation.can_shadow)(&program);
        let name = program.rsplit('/').next().unwrap_or_default();
        // python3.12 is python3.
        let name = name
            .split_once('.')
            .filter(|(start, _)| *start == "python3")
            .map_or(name, |(start, _)| start);

        self.changes_folder |= name == "cd";
        match name {
            _ if is_in(READERS, name) => self.runs_code |= !is_plain,
            _ if is_in(PRIVILEGED, name) => {
                self.raise(Risk::High, format!("`{name}` asks for more than the sandbox gives"))
            }
            _ if is_in(DESTROYERS, name) => {
                self.destroy(name, &arguments, arguments.len() == words.len())
            }
            "find" if has("-delete") => self.destroy(name, &[], false),
            "find" if !has("-exec -execdir -ok -okdir") => self.runs_code = true,
            "git" if arguments.first().is_some_and(|verb| is_in("status diff log show", verb)) => {
                self.runs_code = true
            }
            _ if is_in(NETWORKERS, name) || (name.starts_with("python") && has("pip")) => {
                match self.situation.has_network {
                    true => self.raise(
                        Risk::High,
                        format!("`{name}` can fetch from, and send to, the hosts that you allowed"),
                    ),
                    false => self.unknown(&format!(
                        "`{name}` may want the network, which the sandbox will refuse"
                    )),
                }
            }
            _ if is_in(WORKERS, name) => self.runs_code = true,
            _ => self.unknown(&format!("Heartwood has no rule for `{name:.40}`")),
        }
        let has_flag =
            |letter: char| arguments.iter().any(|it| it.starts_with('-') && it.contains(letter));
        let spares = match name {
            "sort" => !has_flag('o'),
            "sed" | "awk" | "gawk" => !has_flag('i'),
            "gzip" | "gunzip" => has_flag('k') || has_flag('c'),
            _ => is_in(READERS, name) || is_in("chmod chown file find jq test", name),
        };
        // After `cd`, it is not known where a name leads.
        if !spares && !self.changes_folder {
            self.aim(name, &words, name == "rm");
        }
        for word in words {
            self.mention(word, !is_in(READERS, name));
        }
    }

    /// What is moved or linked stays whole, so of those only the last name is at risk.
    fn aim(&mut self, name: &str, words: &[Node], is_whole: bool) {
        let skipped = if is_in("mv ln cp", name) { words.len().saturating_sub(1) } else { 0 };
        let arguments = Vec::from_iter(words[skipped..].iter().filter_map(|it| self.literal(*it)));
        let values =
            arguments.iter().flat_map(|it| [&**it, it.split_once('=').map_or(&**it, |it| it.1)]);
        let files = values.filter_map(|it| ProjectPath::resolve(self.situation.root(), it).ok());
        self.targets.extend(files.map(|file| Target { path: file.as_str().to_owned(), is_whole }));
    }

    fn destroy(&mut self, name: &str, arguments: &[String], are_all_known: bool) {
        self.runs_code = true;
        self.destroyer.get_or_insert_with(|| name.to_owned());
        let is_safe = |argument: &String| {
            let file = ProjectPath::resolve(self.situation.root(), argument);
            argument.starts_with('-')
                || file.is_ok_and(|file| !self.situation.is_exposed(file.as_str()))
        };
        match self
            .situation
            .what_is_exposed()
            .filter(|_| self.changes_folder || !are_all_known || !arguments.iter().all(is_safe))
        {
            Some(exposed) => {
                self.raise(Risk::High, format!("`{name}` removes or alters files, and {exposed}"))
            }
            None => self.raise(
                Risk::Medium,
                format!("`{name}` removes or alters files, which undo can bring back"),
            ),
        }
    }

    fn redirect(&mut self, node: Node) {
        let operator = node
            .children(&mut node.walk())
            .find(|child| !child.is_named())
            .map_or("", |operator| operator.kind());
        let words: Vec<_> = node.children_by_field_name("destination", &mut node.walk()).collect();
        // The grammar takes arguments that follow a redirection for more destinations.
        self.runs_code |= words.len() > 1;
        words.iter().for_each(|word| self.mention(*word, operator.contains('>')));
        let Some(target) =
            words.first().map(|word| self.literal(*word)).filter(|_| operator.contains('>'))
        else {
            return;
        };
        let is_descriptor =
            |target: &str| operator == ">&" && target.bytes().all(|byte| byte.is_ascii_digit());
        match target {
            Some(target)
                if is_descriptor(&target)
                    || is_in("/dev/null /dev/stdout /dev/stderr", &target) => {}
            Some(target) if !self.changes_folder => {
                match ProjectPath::resolve(self.situation.root(), &target) {
                    Ok(file) => {
                        let writes = self.situation.write(&file);
                        self.worst = if self.worst.risk == Risk::Low {
                            writes
                        } else {
                            self.worst.clone().or_higher(writes)
                        };
                    }
                    Err(error) => self.raise(
                        Risk::Medium,
                        format!("{}, so the sandbox will refuse the write", error.message),
                    ),
                }
            }
            _ => self.runs_code = true,
        }
    }

    /// An argument that is a path says where the command means to go, whether or not it will get there.
    fn mention(&mut self, word: Node, may_write: bool) {
        let text = self.literal(word).unwrap_or_else(|| self.text(word).replace(['"', '\''], ""));
        let text = text
            .split_once('=')
            .filter(|(flag, _)| flag.starts_with('-'))
            .map_or(&text[..], |(_, value)| value);
        if ["~", "$HOME", "${HOME}"].iter().any(|home| {
            text.strip_prefix(home).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }) {
            return self.raise(
                Risk::Medium,
                "it looks for your home folder, which the sandbox hides".to_owned(),
            );
        }
        if text.is_empty() || text.len() > 4096 || text.contains('\n') {
            return;
        }
        let root = self.situation.root();
        let is_hidden = |real: &Path| {
            self.situation.policy.access(real) == Access::Hidden && !real.starts_with("/proc")
        };
        match ProjectPath::resolve(root, text) {
            Ok(file)
                if may_write && heartwood_undo::runs_later(file.as_str()) && text != "HEAD" =>
            {
                self.raise(
                    Risk::High,
                    format!(
                        "it names {}, which other programs run outside the sandbox",
                        file.as_str()
                    ),
                );
            }
            Ok(file) if may_write && is_instructions(file.as_str()) => {
                self.raise(Risk::Medium, CHANGES_INSTRUCTIONS.to_owned())
            }
            Err(error) if error.code == Code::ReservedPath => {
                self.raise(Risk::High, "it names Heartwood's private state".to_owned())
            }
            // A pattern such as `/^a/` looks like a path, so one counts only if it exists.
            Err(_) if root.join(text).canonicalize().is_ok_and(|real| is_hidden(&real)) => {
                self.raise(
                    Risk::Medium,
                    format!("{text:.80} is outside the project, so the sandbox will refuse it"),
                );
            }
            _ => {}
        }
    }

    fn starts_a_word(&self, node: Node) -> bool {
        let before = self.source.get(..node.start_byte()).unwrap_or_default();
        before.is_empty()
            || before.strip_suffix([' ', '\t', '\n']).is_some_and(|before| !before.ends_with('\\'))
    }

    fn is_steering(&self, assignment: Node) -> bool {
        let name = assignment.child_by_field_name("name").map_or("", |name| self.text(name));
        is_in("PATH BASH_ENV ENV IFS", name) || name.starts_with("LD_")
    }

    /// The word as the program gets it, unless the shell would expand or unescape something in it.
    fn literal(&self, node: Node) -> Option<String> {
        let text = self.text(node);
        let unquoted = || text.get(1..text.len().saturating_sub(1)).map(str::to_owned);
        match node.kind() {
            "word" | "number" => {
                (!text.contains(['*', '?', '[', '{', '~', '\\', '$', '`'])).then(|| text.to_owned())
            }
            "raw_string" => unquoted(),
            "string" => unquoted().filter(|text| !text.contains(['$', '`', '\\'])),
            "command_name" | "concatenation" => {
                node.named_children(&mut node.walk()).map(|part| self.literal(part)).collect()
            }
            _ => None,
        }
    }

    fn text(&self, node: Node) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn unknown(&mut self, why: &str) {
        self.runs_code = true;
        self.raise(Risk::Medium, why.to_owned());
    }

    fn raise(&mut self, risk: Risk, reason: String) {
        self.worst = self.worst.clone().or_higher(Rating::new(risk, reason));
    }
}

#[cfg(test)]
mod tests {
    use heartwood_sandbox::Policy;
    use heartwood_undo::Exposure;

    use super::*;
    use Risk::{High, Low, Medium};

    /// The risk when every file has a copy, and when `data/big.bam` has none.
    fn risks(command: &str, is_confined: bool, has_network: bool) -> [Risk; 2] {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("data/big.bam", root.join("alias")).unwrap();
        std::fs::create_dir(root.join("data")).unwrap();
        std::fs::write(root.join("data/big.bam"), "").unwrap();
        let policy = Policy::new(&root, Path::new("/scratch"));
        [Default::default(), ["data/big.bam".to_owned()].into()].map(|files| {
            let can_shadow = &|name: &str| name == "tac";
            rate(
                command,
                &Situation {
                    policy: &policy,
                    is_confined,
                    has_network,
                    has_job: false,
                    can_shadow,
                    exposure: &Exposure::Files(files),
                    is_secret: &|_| false,
                },
            )
            .risk
        })
    }

    #[test]
    fn commands_are_rated_by_what_they_could_destroy() {
        let cases: [([Risk; 2], &[&str]); 6] = [
            (
                [Low, Low],
                &[
                    "ls -la",
                    "head -n 3 data/*.csv | cut -d, -f1 2>&1",
                    "grep -c '/^a/' x > count.txt",
                    "cd data && wc -l big.bam",
                ],
            ),
            (
                [Low, Medium],
                &[
                    "python3.12 a.py",
                    ".venv/bin/python -c 'print(1)'",
                    "Rscript a.R",
                    "sort -o a b",
                    "awk '{print}' a",
                    "git diff HEAD",
                    "python - <<'E'\nprint(1)\nE",
                    "cd data; echo > big.bam",
                    "echo > data/b*",
                    "echo > \"$x\"",
                    "echo > data/big\\.bam",
                    "tac a",
                    "./ls",
                    "[[ -v 'a[$(rm x)]' ]]",
                    "echo $((x))",
                    "for f in *; do wc $f; done",
                ],
            ),
            (
                [Low, High],
                &[
                    "echo > data/big.bam",
                    "echo >> alias",
                    "echo &> 'data'/big.bam",
                    "echo >| ./data/../data/big.bam",
                ],
            ),
            (
                [Medium, Medium],
                &[
                    "rm a.txt",
                    "frobnicate",
                    "./run.sh",
                    "bash -c ls",
                    "$x",
                    "l\\s",
                    "eval ls",
                    "ls 'unclosed",
                    "ls() { :; }",
                    "PATH=. ls",
                    "xargs rm",
                    "find . -exec ls {} +",
                    "curl https://a.test",
                    "python -m pip install x",
                    "cat /etc/passwd",
                    "cat ~/.ssh/id",
                    "echo > ../x",
                    "echo > AGENTS.md",
                ],
            ),
            (
                [Medium, High],
                &[
                    "rm -rf data",
                    "rm -rf *",
                    "rm -r .",
                    "mv alias x",
                    "ls; echo $(rm data/big.bam)",
                    "find . -delete",
                    "cd data; rm big.bam",
                ],
            ),
            (
                [High, High],
                &[
                    "sudo ls",
                    "cat .heartwood/config.toml",
                    "echo > .Rprofile",
                    "cp a sub/.git/hooks/x",
                ],
            ),
        ];
        for (expected, commands) in cases {
            for command in commands {
                assert_eq!(risks(command, true, false), expected, "{command}");
            }
        }
    }

    #[test]
    fn nothing_is_low_with_a_network_or_without_a_sandbox() {
        assert_eq!(risks("ls", true, true), [Medium; 2]);
        assert_eq!(risks("curl https://a.test", true, true), [High; 2]);
        assert_eq!(risks("ls", false, false), [High; 2]);
    }

    #[test]
    fn the_deepest_nesting_that_fits_in_a_command_is_rated() {
        assert_eq!(
            risks(&format!("{}rm a{}", "( ".repeat(30_000), " )".repeat(30_000)), true, false),
            [Medium; 2]
        );
    }
}
