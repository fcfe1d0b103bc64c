//! An admitted path is plain, and no request gets in without its route's secret.
//!
//! The input is a request's head: `METHOD TARGET`, and then a header on each line.

#![no_main]

use std::sync::LazyLock;

use heartwood_ingress::{Ingress, Mode, Options, Peer, Request};

const UID: u32 = 1000;
const SECRET: &str = "launch-token-0123456789";

/// Each with whether it goes by the secret.
static ROUTES: LazyLock<[(Ingress, bool); 4]> = LazyLock::new(|| {
    let proxied = |mode| Options {
        mode,
        public_origin: Some("https://hub.example.test".to_owned()),
        base_path: Some("/app".to_owned()),
        ..Options::default()
    };
    let direct = Options { token: Some(SECRET.to_owned()), ..Options::default() };
    let trusted = Options {
        trusted_proxy_sources: vec!["127.0.0.1/32".to_owned()],
        ..proxied(Mode::TrustedProxy)
    };
    let checked = |options: Options| options.check(UID).unwrap();
    [
        (Ingress::tile("/app", SECRET).unwrap(), true),
        (checked(direct), true),
        (checked(proxied(Mode::JupyterProxy)), false),
        (checked(trusted), false),
    ]
});

libfuzzer_sys::fuzz_target!(|head: &[u8]| {
    let mut lines = head.split(|byte| *byte == b'\n');
    let first = lines.next().and_then(|line| str::from_utf8(line).ok()?.split_once(' '));
    let Some((method, target)) = first else { return };
    let headers: Vec<_> = lines
        .filter_map(|line| {
            let colon = line.iter().position(|byte| *byte == b':')?;
            Some((str::from_utf8(&line[..colon]).ok()?, &line[colon + 1..]))
        })
        .collect();
    let peer = Peer { address: Some([127, 0, 0, 1].into()), uid: Some(UID) };
    for (ingress, has_secret) in &*ROUTES {
        let request = Request { method, target, headers: &headers, peer };
        let Ok(admitted) = ingress.admit(&request) else { continue };
        let path = &admitted.path;
        assert!(path.starts_with('/') && !path.contains(['%', '\\']) && !path.contains("//"));
        assert!(path.split('/').all(|name| name != ".." && name != "."));
        let is_open =
            ingress.is_direct() && (admitted.is_websocket || path.starts_with("/assets/"));
        assert!(!has_secret || is_open || String::from_utf8_lossy(head).contains(SECRET));
    }
});
