use heartwood_ingress::Refusal::*;
use heartwood_ingress::{MAX_BODY_BYTES, Origin, PAGE_TOKEN_HEADER, PAGE_TOKEN_PATH};

use super::*;

/// A passing request for each route, with its browser's origin and the prefix of its paths.
fn every_route() -> [(Probe, &'static str, &'static str); 4] {
    [
        (direct(), "http://127.0.0.1:8767", ""),
        (tile(), "https://leo.example.test", ""),
        (jupyter(), "https://hub.example.test", ""),
        (trusted(), "https://portal.example.test", "/apps/heartwood"),
    ]
}

#[test]
fn every_route_refuses_traversal_and_bad_encoding() {
    for (probe, _, prefix) in every_route() {
        let at = |target: &str| probe.at(&format!("{prefix}{target}"));
        let admitted = at("/api/files?path=a%2Fb%20%C3%A9+%25").passes();
        assert_eq!((admitted.path.as_str(), admitted.query.is_some()), ("/api/files", true));
        for path in [
            "/../x",
            "/a/./b",
            "/a//b",
            "/%2e%2e/x",
            "/a%2Fb",
            "/a%252Fb",
            "/a\\b",
            "/a;b",
            "/é",
            "/a b",
            "/a#b",
        ] {
            at(path).fails(BadPath);
        }
        probe.at("http://other.test/").fails(BadPath);
        for query in ["%", "%2", "%zz", "%ff", "%00", "é", "a b", "a#b"] {
            at(&format!("/?q={query}")).fails(BadQuery);
        }
    }
}

#[test]
fn every_route_refuses_repeated_and_malformed_headers() {
    for (probe, origin, _) in every_route() {
        probe
            .add("Cookie", b"a=\xff")
            .add("Cookie", "b=2")
            .add("Accept", "x")
            .add("Accept", "y")
            .passes();
        probe.add("HOST", "other.test").fails(RepeatedHeader);
        for name in ["Origin", "Authorization", "X-Forwarded-For", "X-Hw-Secret", PAGE_TOKEN_HEADER]
        {
            probe.add(name, origin).add(name, origin).fails(RepeatedHeader);
        }
        probe.add("Origin", b"http://\xff").fails(BadHeader);
        probe.without("Host").fails(ForeignHost);
        probe.add("Content-Length", "+1").fails(BadHeader);
        probe.add("Content-Length", "1").add("Transfer-Encoding", "chunked").fails(BadHeader);
        probe.add("Upgrade", "websocket").add("Origin", origin).post().fails(BadHeader);
    }
}

#[test]
fn a_body_is_bounded_and_utf8() {
    direct().add("Content-Length", MAX_BODY_BYTES.to_string()).passes();
    direct().add("Content-Length", (MAX_BODY_BYTES + 1).to_string()).fails(TooLarge);
    direct().add("Content-Length", "9".repeat(30)).fails(TooLarge);
    assert_eq!(Ingress::check_body("é".repeat(MAX_BODY_BYTES / 2).as_bytes()), Ok(()));
    assert_eq!(Ingress::check_body(&vec![b'a'; MAX_BODY_BYTES + 1]), Err(TooLarge));
    assert_eq!(Ingress::check_body(b"caf\xe9"), Err(NotUtf8));
}

#[test]
fn another_site_can_link_to_the_page_and_do_nothing_else() {
    for (probe, _, prefix) in every_route() {
        probe.add("Sec-Fetch-Site", "same-origin").passes();
        probe.add("Origin", "null").fails(ForeignOrigin);
        for site in ["cross-site", "same-site"] {
            let foreign = probe.add("Sec-Fetch-Site", site).add("Sec-Fetch-Mode", "navigate");
            foreign.fails(ForeignOrigin);
            foreign.at(&format!("{prefix}/")).passes();
            foreign.at(&format!("{prefix}/")).set("Sec-Fetch-Mode", "no-cors").fails(ForeignOrigin);
        }
    }
    for probe in [direct(), jupyter(), trusted()] {
        for origin in ["https://other.test", "http://127.0.0.1:8768", "http://hub.example.test"] {
            probe.add("Origin", origin).fails(ForeignOrigin);
            probe.add("Origin", origin).add("Upgrade", "websocket").fails(ForeignOrigin);
        }
    }
}

#[test]
fn a_websocket_needs_its_origin_and_then_that_origins_token() {
    for (probe, origin, _) in every_route() {
        let socket = probe.without("Authorization").add("Upgrade", "WebSocket");
        socket.fails(MissingOrigin);
        let admitted = socket.add("Origin", origin).passes();
        assert!(admitted.is_websocket);
        let token = probe.ingress.page_token(&Origin::parse(origin).unwrap());
        assert_eq!(probe.ingress.check_token(admitted.origin.as_ref(), &token), Ok(()));
        assert_eq!(probe.ingress.check_token(admitted.origin.as_ref(), ""), Err(WrongToken));
    }
}

#[test]
fn behind_a_proxy_a_write_needs_the_token_of_its_exact_origin() {
    for (probe, origin, prefix) in every_route().into_iter().skip(1) {
        let token = |origin| probe.ingress.page_token(&Origin::parse(origin).unwrap());
        let write = probe.post().add("Origin", origin);
        write.add(PAGE_TOKEN_HEADER, token(origin)).passes();
        write.at(&format!("{prefix}{PAGE_TOKEN_PATH}")).passes();
        write.fails(WrongToken);
        write.add(PAGE_TOKEN_HEADER, token("https://other.test")).fails(WrongToken);
        probe.post().add(PAGE_TOKEN_HEADER, token(origin)).fails(MissingOrigin);
    }
}

#[test]
fn direct_loopback_needs_its_token_a_loopback_host_and_no_proxy() {
    let (probe, bare) = (direct(), direct().without("Authorization"));
    probe.post().passes();
    bare.at("/assets/main.js").passes();
    bare.at(&format!("/?token={TOKEN}")).passes();
    for target in
        ["/", "/?token=wrong", "/api/openapi.json", &format!("/api/project?token={TOKEN}")]
    {
        bare.at(target).fails(WrongToken);
    }
    bare.post().at(PAGE_TOKEN_PATH).add("Origin", "http://127.0.0.1:8767").fails(WrongToken);
    bare.add("Cookie", format!("token={TOKEN}")).fails(WrongToken);
    for host in ["localhost:9000", "[::1]:8767", "LOCALHOST"] {
        probe.set("Host", host).passes();
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1@other.test", "192.0.2.1", ""] {
        probe.set("Host", host).fails(ForeignHost);
    }
    for name in
        ["Forwarded", "X-Forwarded-For", "X-Forwarded-User", "X-Real-IP", "X-ProxyContextPath"]
    {
        probe.add(name, "127.0.0.1").fails(UndeclaredForwarding);
    }
    probe.sent_by("::ffff:127.0.0.1", None).passes();
    probe.sent_by("192.0.2.1", None).fails(ForeignPeer);
    let published = Options {
        host: Some("0.0.0.0".into()),
        host_loopback_publication: true,
        ..direct_options()
    };
    Probe { ingress: published.check(UID).unwrap(), ..probe }.sent_by("192.0.2.1", None).passes();
}

#[test]
fn the_tile_needs_its_secret_and_its_base_path_in_either_spelling() {
    let probe = tile();
    with_context(probe.clone(), "/user/a@b/heartwood")
        .add("X-Forwarded-Host", "vm.example.test")
        .passes();
    probe.without("X-Hw-Secret").fails(UnprovenProxy);
    probe.set("X-Hw-Secret", "another-secret-0123456789").fails(UnprovenProxy);
    probe.without("X-Forwarded-Context").fails(WrongForwarding);
    for prefix in ["/user/other/heartwood", "/user/a%2540b/heartwood", "/proxy/8767"] {
        probe.set("X-Forwarded-Prefix", prefix).fails(WrongForwarding);
    }
}

#[test]
fn a_declared_jupyter_route_takes_only_this_user_and_consistent_forwarding() {
    let probe = jupyter();
    probe
        .add("X-Forwarded-For", "198.51.100.7,127.0.0.1")
        .add("X-Forwarded-Proto", "https")
        .add("X-Forwarded-Port", "443")
        .passes();
    probe.sent_by("127.0.0.1", Some(UID + 1)).fails(ForeignPeer);
    probe.sent_by("127.0.0.1", None).fails(ForeignPeer);
    probe.sent_by("192.0.2.9", Some(UID)).fails(ForeignPeer);
    probe.set("Host", "127.0.0.1:8767").fails(ForeignHost);
    probe.without("X-ProxyContextPath").fails(WrongForwarding);
    probe.add("X-Forwarded-Host", "other.test").fails(WrongForwarding);
    probe.add("X-Forwarded-Proto", "http").fails(WrongForwarding);
    probe.add("Forwarded", "host=hub.example.test").fails(UndeclaredForwarding);
    let socket = probe.add("Upgrade", "websocket").add("Origin", "https://hub.example.test");
    socket.without("X-Forwarded-Context").add("X-Forwarded-Proto", "wss").passes();
    socket.set("X-Forwarded-Prefix", "/outer").fails(WrongForwarding);
}

#[test]
fn a_trusted_proxy_sends_one_complete_set_from_its_range() {
    let probe = trusted();
    probe.set("Host", "192.0.2.20:8767").passes();
    probe.set("Host", "other.test").fails(ForeignHost);
    probe.sent_by("198.51.100.7", None).fails(ForeignPeer);
    let wrong = [
        ("X-Forwarded-For", "203.0.113.1, 198.51.100.7"),
        ("X-Forwarded-Host", "other.test"),
        ("X-Forwarded-Proto", "http"),
        ("X-Forwarded-Prefix", "/apps"),
    ];
    for (name, value) in wrong {
        probe.without(name).fails(WrongForwarding);
        probe.set(name, value).fails(WrongForwarding);
    }
    probe.add("X-Forwarded-User", "someone").fails(UndeclaredForwarding);
    assert_eq!(probe.at("/apps/heartwood").passes().path, "/");
    probe.at("/api/project").fails(OutsideBase);
    probe.at("/apps/heartwood2/").fails(OutsideBase);
    trusted_by(&Options { proxy_strips_prefix: true, ..trusted_options() })
        .at("/api/project")
        .passes();
}

#[test]
fn a_trusted_proxy_can_be_held_to_an_identity_and_a_user() {
    let probe = trusted_by(&Options {
        trusted_proxy_sources: vec!["127.0.0.1".into()],
        trusted_proxy_uid: Some(33),
        trusted_identity_header: Some("X-Forwarded-User".into()),
        trusted_identity: Some("owner".into()),
        ..trusted_options()
    })
    .sent_by("127.0.0.1", Some(33));
    let known = probe.add("X-Forwarded-User", "owner");
    known.passes();
    known.sent_by("127.0.0.1", Some(UID)).fails(ForeignPeer);
    known.add("X-Forwarded-User", "owner").fails(RepeatedHeader);
    probe.add("X-Forwarded-User", "other").fails(UnprovenProxy);
    probe.fails(UnprovenProxy);
}
