//! What is red by its name alone. It matches too much on purpose: a person can still fix any of it.

use heartwood_protocol::is_in;

const CI: &str = ".github .gitlab .gitlab-ci.yml .forgejo .gitea .circleci .buildkite .woodpecker \
    .woodpecker.yml .drone.yml .travis.yml azure-pipelines.yml bitbucket-pipelines.yml \
    cloudbuild.yaml jenkinsfile ci .ci";
const TEST_CONFIGURATION: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini \
    noxfile.py setup.cfg setup.py pyproject.toml .coveragerc makefile gnumakefile justfile \
    testthat.r description";
/// At the top of the project, these are imported in place of the runner or of what it starts with.
const RUNNERS: &str =
    "pytest _pytest pluggy unittest doctest nose nose2 runpy argparse sitecustomize";

/// The reason, then what may be anywhere in a name, then what has to be a word of it.
const SUBJECTS: [(&str, &str, &str); 4] = [
    ("authentication", "auth credential password passwd login", "sso saml oidc secret secrets"),
    ("tokens", "token jwt", ""),
    ("signatures", "signature hmac", "sign signing signer"),
    ("migrations", "migrat alembic", ""),
];

/// For the type of an error, or a path.
pub(crate) fn subject(name: &str) -> Option<&'static str> {
    let lower = name.to_lowercase();
    let lower = regex!(r"author([^i]|$)").replace_all(&lower, " $1");
    let words: Vec<_> = regex!("[A-Z]?[a-z]+|[A-Z]+")
        .find_iter(name)
        .map(|word| word.as_str().to_lowercase())
        .collect();
    let applies = |(_, parts, whole): &(&str, &str, &str)| {
        parts.split(' ').any(|part| lower.contains(part))
            || words.iter().any(|word| is_in(whole, word))
    };
    SUBJECTS.into_iter().find(applies).map(|(reason, ..)| reason)
}

/// For a frame's path.
pub(crate) fn of_path(path: &str) -> Option<&'static str> {
    let lower = path.to_lowercase();
    let parts: Vec<_> = lower.split(['/', '\\']).collect();
    let name = parts.last().copied().unwrap_or_default();
    let is_r_helper = parts.contains(&"testthat")
        && ["helper", "setup", "teardown"].iter().any(|start| name.starts_with(start));
    if parts.iter().any(|part| is_in(CI, part)) {
        Some("CI")
    } else if is_in(TEST_CONFIGURATION, name) || is_r_helper {
        Some("test configuration")
    } else {
        subject(path)
    }
}

/// For a file of the project that a repair would write. `tests` is the command that runs them.
pub(crate) fn of_file(path: &str, tests: &str, is_test: bool) -> Option<&'static str> {
    let lower = path.to_lowercase();
    let module = lower.strip_suffix(".py").unwrap_or(&lower).trim_end_matches("/__main__");
    let top = lower.split(['/', '.']).next().unwrap_or_default();
    let tests = tests.to_lowercase();
    let words: Vec<_> =
        tests.split(|c: char| c.is_whitespace() || "'\"=;&|()<>,".contains(c)).collect();
    let is_run = words.iter().any(|word| word.trim_start_matches("./") == lower)
        || words.windows(2).any(|pair| pair[0] == "-m" && pair[1].replace('.', "/") == module);
    let is_plugin =
        lower.split('/').any(|part| part.ends_with(".dist-info") || part.ends_with(".egg-info"));
    if let Some(reason) = of_path(path) {
        Some(reason)
    } else if is_in(RUNNERS, top) || is_plugin || (is_run && !is_test) {
        Some("test configuration")
    } else if heartwood_undo::runs_later(path)
        || lower == "agents.md"
        || lower.starts_with(".agents/")
    {
        Some("what other programs and agents obey")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_red_by_derivation() {
        let red = "src/userAuth.py OAuth2/x.R authorize.py api_token.py SignRequest.py db/migrations/1.sql \
            .github/workflows/a.yml CI/run.sh tests/conftest.py PyProject.toml tests/testthat/helper-a.R \
            pytest.py unittest/case.py run_all.sh checks/__main__.py x.dist-info/entry_points.txt .Rprofile AGENTS.md";
        let free = "analysis/cohort.py authors.csv secretion.py assigning.R design.py tests/test_a.py cis.py";
        let of = |path| {
            of_file(
                path,
                "./run_all.sh && python -m checks tests/test_a.py",
                str::starts_with(path, "tests/"),
            )
        };
        red.split_whitespace().for_each(|path| assert!(of(path).is_some(), "{path}"));
        free.split_whitespace().for_each(|path| assert_eq!(of(path), None, "{path}"));
        assert_eq!(subject("jwt.InvalidSignatureError"), Some("tokens"));
    }
}
