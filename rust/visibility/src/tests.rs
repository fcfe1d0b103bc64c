use super::*;

struct Study(tempfile::TempDir);

impl Study {
    fn new() -> Self {
        let study = Self(tempfile::tempdir().unwrap());
        study.write(".heartwood/made", LOG_HEADER);
        study
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name).components().collect()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn rules(&self, declared: &[(&str, Declared)], generation: u32) -> Visibility {
        let declared = declared.iter().map(|(name, is)| (self.path(name), *is)).collect();
        let (root, log) = (self.path("."), Some(self.path(".heartwood/made")));
        Visibility::new(Rules { root, declared, generation, log, ..Rules::default() })
    }

    fn make(&self, name: &str, content: &str, is_derived: bool) {
        let (path, visibility) = (&self.write(name, content), self.rules(&[], 0));
        let metadata = &path.metadata().unwrap();
        visibility.note(path, MadeKind::of(metadata), is_derived);
        visibility.note_bytes(&Subject { path, via: path, metadata });
        visibility.save().unwrap();
    }

    fn is_held(&self, name: &str) -> bool {
        self.rules(&[], 0).state(&self.path(name)) == FileState::Held
    }
}

fn notebook(outputs: &str) -> String {
    let cell = format!(r#"{{"cell_type":"code","source":"x","outputs":[{outputs}]}}"#);
    format!(r#"{{"cells":[{cell}],"metadata":{{}},"nbformat":4}}"#)
}

#[test]
fn only_what_is_known_to_be_code_prose_or_settings_is_visible() {
    let (study, large) = (Study::new(), "#".repeat(2 << 20));
    let (clean, run) = (notebook(""), notebook(r#"{"text":"a row"}"#));
    let widgets = clean.replace(r#""metadata":{}"#, r#""metadata":{"widgets":{"rows":[1]}}"#);
    let cases = [
        ("a.py", "", false),
        ("src/Fit.R", "", false),
        ("notes.md", "## Aims\n```r\nhead(x)\n```", false),
        ("requirements-dev.txt", "", false),
        ("Makefile", "", false),
        ("query.sql", "select inserted_at from person", false),
        ("clean.ipynb", &clean, false),
        ("asked.sql", "-- Load the cohort\nselect 1", false),
        ("AGENTS.md", "```r\n## load\n```", false),
        ("codes.md", "# Codes\nThese count.\n|a|\n|-|\n|E11|", false),
        ("environment.yml", "name: a\ndependencies:\n- pandas", false),
        ("rows.yaml", "- mrn: 1", true),
        ("rows.R", "structure(list(mrn = 1), class = \"data.frame\")", true),
        ("head.md", "|mrn|\n|-|\n|1|", true),
        ("export.md", "```python\nprint(x)\n```\n\n    1 Ng 54", true),
        ("export.rst", ".. parsed-literal::\n\n    1 Ng 54", true),
        ("report.Rmd", "", false),
        ("report.md", "", true),
        ("knitted.md", "```\n## 1 Ng 54\n```", true),
        ("dump.sql", "InSeRt into t values (1)", true),
        ("wide.sql", "C\0O\0P\0Y\0 \0", true),
        ("run.ipynb", &run, true),
        ("widgets.ipynb", &widgets, true),
        ("broken.ipynb", "a,b", true),
        ("large.py", &large, true),
        ("notes.txt", "", true),
        ("a.py.csv", "", true),
        ("py", "", true),
        (".env", "", true),
        (".git/hook.sh", "", true),
        (".ipynb_checkpoints/a-checkpoint.py", "", true),
    ];
    cases.iter().for_each(|(name, content, _)| drop(study.write(name, content)));
    for (name, _, is_held) in cases {
        assert_eq!(study.is_held(name), is_held, "{name}");
    }
}

#[test]
fn the_most_specific_declaration_wins() {
    use Declared::{Closed, Controlled, Open};
    let study = Study::new();
    let declared = [(".", Open), ("a", Closed), ("a/b", Open), ("a/b/c", Controlled)];
    let states = ["x.csv", "a/x.py", "A/x.py", "a/b/x.csv", "a/b/c/x.py"]
        .map(|name| study.rules(&declared, 0).state(&study.write(name, "")));
    let held = FileState::Held;
    assert_eq!(states, [FileState::Open, held, held, FileState::Open, FileState::Controlled]);

    let history = study.write(".git/objects/a", "");
    let opened = [(".", Open), ("a", Closed), (".git", Open)];
    let states = [&declared[..1], &declared, &opened].map(|it| study.rules(it, 0).state(&history));
    assert_eq!(states, [FileState::Open, held, FileState::Open]);
}

#[test]
fn a_file_is_an_actions_while_it_has_its_bytes_and_nothing_has_been_hidden_since() {
    let study = Study::new();
    study.make("n.csv", "1", true);
    study.make("copy.py", "1", true);
    study.make("typed.py", "1", false);
    study.make("typed.md", "1", false);
    assert!(!study.is_held("n.csv"));
    study.write("n.csv", "2");
    assert!(study.is_held("n.csv"));
    study.write("n.csv", "1");
    assert!(!study.is_held("n.csv"));
    study.write("other.csv", "1");
    assert!(study.is_held("other.csv"));

    let later = ["n.csv", "typed.md", "copy.py", "typed.py"]
        .map(|name| study.rules(&[], 1).state(&study.path(name)));
    assert_eq!(later, [FileState::Held, FileState::Held, FileState::Held, FileState::Visible]);
}

#[test]
fn a_notebook_is_held_until_the_last_output_that_no_action_made_is_gone() {
    let study = Study::new();
    study.make("a.ipynb", &notebook(r#"{"name":"stdout","text":"1\n2\n"}"#), false);
    let saved_again = r#"{"text":["1\n","2\n"],"name":"stdout"}"#;
    study.write("a.ipynb", notebook(&format!(r#"{saved_again},{{"text":"Ng"}}"#)));
    assert!(study.is_held("a.ipynb"));
    study.write("a.ipynb", notebook(saved_again));
    assert!(!study.is_held("a.ipynb"));
}

#[test]
fn a_marker_opens_only_the_packages_under_it_and_only_if_no_action_made_it() {
    let study = Study::new();
    for marker in ["pyvenv.cfg", "conda-meta/history", "env/conda-meta/history"] {
        study.write(marker, "");
    }
    study.make("data/pyvenv.cfg", "", false);
    study.make("data/conda-meta/history", "", false);
    let cases = [
        ("lib/python3.11/site-packages/a/x.csv", false),
        ("env/share/x.csv", false),
        ("web/node_modules/a/x.json", false),
        ("x.csv", true),
        ("share/x.csv", true),
        ("env/x.csv", true),
        ("data/bin/x.csv", true),
        ("data/lib/python3.11/site-packages/x.csv", true),
    ];
    for (name, is_held) in cases {
        study.write(name, "");
        assert_eq!(study.is_held(name), is_held, "{name}");
    }
}

#[test]
fn a_folder_of_held_files_is_named_only_by_an_ordinary_word() {
    let study = Study::new();
    for name in ["raw_data/Ng/scan.dcm", "Oz/scan.dcm", "mine/deep/a.py", ".git/HEAD"] {
        study.write(name, "");
    }
    fs::create_dir(study.path("empty")).unwrap();
    let listed = ["raw_data", "raw_data/Ng", "Oz", "mine", ".git", "empty", "Oz/scan.dcm"]
        .map(|name| study.rules(&[], 0).is_listed(&study.path(name)));
    assert_eq!(listed, [true, false, false, true, false, true, false]);
}
