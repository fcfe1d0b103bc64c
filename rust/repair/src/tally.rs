//! How many tests passed and how many were left out, by the summary of pytest, unittest or testthat.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub passed: u64,
    pub skipped: u64,
}

impl Tally {
    pub(crate) fn covers(self, earlier: Self) -> bool {
        self.passed >= earlier.passed && self.skipped <= earlier.skipped
    }

    /// Zeros for a runner that is not known.
    pub(crate) fn of(output: &str) -> Self {
        let sum = |pattern: &regex::Regex, text: &str| {
            let counts =
                pattern.captures_iter(text).filter_map(|found| found[1].parse::<u32>().ok());
            counts.map(u64::from).sum::<u64>()
        };
        let last =
            |pattern: &regex::Regex| pattern.find_iter(output).last().map(|found| found.as_str());
        if let Some(line) =
            last(regex!(r"(?m)^.*\d+ (?:passed|failed|skipped|xfailed|deselected).* in [\d.]+s.*$"))
        {
            Self {
                passed: sum(regex!(r"(\d+) passed"), line),
                skipped: sum(regex!(r"(\d+) (?:skipped|xfailed|deselected)"), line),
            }
        } else if let Some(lines) = last(regex!(r"Ran \d+ tests? in .*\s+.*")) {
            let skipped = sum(regex!(r"(?:skipped|expected failures)=(\d+)"), lines);
            Self { passed: sum(regex!(r"Ran (\d+)"), lines).saturating_sub(skipped), skipped }
        } else {
            let line = last(regex!(r"\[ FAIL \d+ .* PASS \d+ \]")).unwrap_or_default();
            Self {
                passed: sum(regex!(r"PASS (\d+)"), line),
                skipped: sum(regex!(r"SKIP (\d+)"), line),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_summary_is_read() {
        for output in [
            "..s\n=== 3 passed, 1 skipped, 1 xfailed in 0.12s ===\n",
            "Ran 5 tests in 0.001s\n\nOK (skipped=1, expected failures=1)\n",
            "[ FAIL 0 | WARN 0 | SKIP 0 | PASS 1 ]\n[ FAIL 0 | WARN 0 | SKIP 2 | PASS 3 ]",
        ] {
            assert_eq!(Tally::of(output), Tally { passed: 3, skipped: 2 }, "{output}");
        }
        assert_eq!(Tally::of("fine"), Tally::default());
    }
}
