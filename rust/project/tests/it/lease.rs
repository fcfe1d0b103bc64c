use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Barrier;

use heartwood_project::{Host, Lease};
use heartwood_protocol::{Code, random_hex};

use crate::{claim, host, project};

#[test]
fn another_host_is_told_who_holds_the_project_until_it_is_released() {
    let (project, _around) = project();
    let lease = claim(&project, &host("node-1"), false).unwrap();
    let refusal = claim(&project, &host("node-2"), false).unwrap_err();
    assert_eq!(refusal.code, Code::OtherHost);
    assert!(refusal.message.contains("node-1"));
    lease.release().unwrap();
    claim(&project, &host("node-2"), false).unwrap();
}

#[test]
fn a_takeover_displaces_the_owner_for_good() {
    let (project, _around) = project();
    let former = claim(&project, &host("node-1"), false).unwrap();
    former.check().unwrap();
    let taker = claim(&project, &host("node-2"), true).unwrap();
    assert_eq!(former.release().unwrap_err().code, Code::TakenOver);
    taker.release().unwrap();
    assert_eq!(former.check().unwrap_err().code, Code::TakenOver);
}

#[test]
fn a_restarted_host_needs_no_takeover_but_another_container_on_it_does() {
    let (project, _around) = project();
    claim(&project, &host("node-1"), false).unwrap();
    let container = Host { network: "other".into(), ..host("node-1") };
    assert_eq!(claim(&project, &container, false).unwrap_err().code, Code::OtherHost);
    claim(&project, &Host { boot_id: "new".into(), ..container }, false).unwrap();
}

#[test]
fn of_many_claimants_at_once_exactly_one_succeeds_a_dead_owner() {
    let (project, _around) = project();
    for _ in 0..10 {
        let (start, end) = (Barrier::new(8), Barrier::new(8));
        let contend = || {
            let socket = random_hex(16);
            let _alive =
                UnixListener::bind_addr(&SocketAddr::from_abstract_name(&socket).unwrap()).unwrap();
            start.wait();
            let claim = Lease::claim(&project, &host("node-1"), &socket, false);
            end.wait();
            claim.unwrap().is_some_and(|lease| lease.check().is_ok())
        };
        let granted = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(contend)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(granted.into_iter().filter(|granted| *granted).count(), 1);
    }
}
