use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_admitted_path_is_plain(rest in r"(/|/a|\.|%2[eEfF5]|%|\\|\?|é|@){0,8}") {
        for (probe, prefix) in [(tile(), ""), (trusted(), "/apps/heartwood")] {
            if let Ok(Admitted { path, .. }) = probe.at(&format!("{prefix}{rest}")).verdict() {
                prop_assert!(path.starts_with('/'));
                prop_assert!(!path.contains(['%', '\\']) && !path.contains("//"));
                prop_assert!(path.split('/').all(|name| name != ".." && name != "."));
            }
        }
    }

    #[test]
    fn no_header_stands_in_for_a_secret(
        name in "Authorization|X-Hw-Secret|Cookie|Host|Origin|X-Heartwood-Token|Upgrade",
        value in prop::collection::vec(any::<u8>(), 0..24),
    ) {
        prop_assert!(direct().without("Authorization").add(&name, &value).verdict().is_err());
        prop_assert!(tile().without("X-Hw-Secret").add(&name, &value).verdict().is_err());
    }
}
