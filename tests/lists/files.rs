use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use keepwarm::daemon::config::{IdPattern, ListConfig, ListSource};

use super::{assert_says, joined, rig::*};
use crate::support::{Redis, wait_until};

fn file(redis: &Redis, name: &str, content: &str) -> (PathBuf, ListConfig) {
    let path = redis.dir.path().join(name);
    fs::write(&path, content).unwrap();
    (path.clone(), list(ListSource::File(path)))
}

#[test]
fn a_file_is_followed_through_a_rename_and_a_configmap_swap() {
    let redis = Redis::start();
    let dir = redis.dir.path();
    let mount = |version: &str, content: &str| {
        fs::create_dir(dir.join(version)).unwrap();
        fs::write(dir.join(version).join("ids"), content).unwrap();
        symlink(version, dir.join("..next")).unwrap();
        fs::rename(dir.join("..next"), dir.join("..data")).unwrap();
    };
    mount("v1", "1");
    symlink("..data/ids", dir.join("ids")).unwrap();
    let rig = Rig::follow(&redis, list(ListSource::File(dir.join("ids"))));
    assert_eq!(rig.ids(), "1");
    let changes = rig.lists.changes();
    mount("v2", "2");
    rig.wait_for_ids("2");
    assert!(changes.has_changed().unwrap());
    fs::rename(file(&redis, "next", "").0, dir.join("ids")).unwrap();
    rig.wait_for_ids("");
}

#[test]
fn a_file_being_written_in_place_adds_ids_at_once_and_loses_none() {
    let redis = Redis::start();
    let (path, list) = file(&redis, "ids", "1\n2\n3\n");
    let rig = Rig::follow(&redis, list);
    let (start, mut writer) = (Instant::now(), fs::File::create(&path).unwrap());
    // On a machine that stalls for the whole 2 s, the shorter list is rightly believed.
    let nothing_lost = || assert!(rig.ids().starts_with("1 2 3") || start.elapsed() > Duration::from_secs(2));
    crate::support::throughout(Duration::from_millis(400), nothing_lost);
    writer.write_all(b"4\n").unwrap();
    wait_until("the new id", || rig.ids().ends_with('4'));
    nothing_lost();
    writer.write_all(b"1\n").unwrap();
    rig.wait_for_ids("1 4");
}

#[test]
fn a_file_that_is_replaced_again_and_again_still_drops_ids() {
    let redis = Redis::start();
    for renamed in [true, false] {
        let (path, list) = file(&redis, "ids", "0\n");
        let rig = Rig::follow(&redis, list);
        let mut version = 0;
        wait_until("the first id to go", || {
            version += 1;
            let written = file(&redis, if renamed { "next" } else { "ids" }, &format!("{version}\n")).0;
            fs::rename(written, &path).unwrap();
            wait_until("the new id", || rig.ids().split(' ').any(|id| id == version.to_string()));
            !rig.ids().starts_with("0 ")
        });
        assert!(!renamed || version <= 2, "{}", rig.ids());
    }
}

#[test]
fn a_half_written_last_line_is_not_an_id() {
    let redis = Redis::start();
    for (start, rest) in [("1\n2\n100", "001"), ("1,2,100", "001"), ("- 1\r\n- 2\r\n- 100", "001\r\n")] {
        let (path, list) = file(&redis, "ids", "1\n");
        let rig = Rig::follow(&redis, list);
        let (began, mut writer) = (Instant::now(), fs::File::create(&path).unwrap());
        writer.write_all(start.as_bytes()).unwrap();
        wait_until("the whole lines", || rig.ids() != "1");
        assert!(rig.ids() == "1 2" || began.elapsed() > Duration::from_secs(2), "{}", rig.ids());
        writer.write_all(rest.as_bytes()).unwrap();
        rig.wait_for_ids("1 2 100001");
    }
}

#[test]
fn a_first_reading_waits_for_a_file_that_has_just_been_emptied() {
    let redis = Redis::start();
    let (path, list) = file(&redis, "ids", "");
    let writer = std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(400));
        fs::write(path, "1\n").unwrap();
    });
    assert_eq!(Rig::once(&redis, list).ids(), "1");
    writer.join().unwrap();
}

#[test]
fn a_deleted_or_broken_file_changes_nothing() {
    let redis = Redis::start();
    let (path, list) = file(&redis, "ids", "[1, 2]");
    let rig = Rig::follow(&redis, list);
    let changes = rig.lists.changes();
    for (content, reason) in [("[1, 3", "cut off"), ("- 1\n- \"3", "not a valid"), ("<html>", "HTML")] {
        fs::write(&path, content).unwrap();
        rig.wait_for_error(reason, "1 2");
    }
    fs::File::create(&path).unwrap().set_len(129 << 20).unwrap();
    rig.wait_for_error("larger than 128 MiB", "1 2");
    fs::remove_file(&path).unwrap();
    rig.wait_for_error("does not exist", "1 2");
    assert!(rig.report().loaded && !changes.has_changed().unwrap());
    fs::write(&path, "[1, 2, 3, \"a:b\"]").unwrap();
    rig.wait_for_ids("1 2 3");
    assert_eq!(rig.report().bad_ids, 1);
    assert_says(&rig.report().bad_id_samples[0], "item 4");
}

#[test]
fn a_poke_reads_a_list_before_its_time() {
    let redis = Redis::start();
    let (path, list) = file(&redis, "ids", "1");
    let rig = Rig::follow(&redis, ListConfig { every: Duration::from_secs(3600), ..list });
    let start = rig.report().last_success.unwrap();
    wait_until("the file to settle", || rig.report().last_success.unwrap() > start + 1500);
    fs::write(path, "2").unwrap();
    rig.lists.poke();
    rig.wait_for_ids("2");
}

#[test]
fn a_list_counts_from_its_from_up_to_its_until() {
    let redis = Redis::start();
    let sale = ListConfig { from: Some(100), until: Some(200), ..file(&redis, "sale", "2,3").1 };
    let mut config = group(vec![sale, ListConfig { from: Some(200), ..file(&redis, "next", "3,4").1 }]);
    config.ids = Arc::new(["1"].into_iter().collect());
    let rig = Rig::new(&redis, config.clone(), None);
    rig.read_local();
    let at = |from, until| rig.lists.ids_at(from, until);
    let seen = [(99, 99), (100, 100), (199, 199), (200, 200), (200, 199)].map(|(from, until)| joined(&at(from, until)));
    assert_eq!(seen, ["1", "1 2 3", "1 2 3", "1 3 4", "1 2 3 4"]);
    assert!(Arc::ptr_eq(&at(0, 0), &config.ids));
    assert!(Arc::ptr_eq(&at(100, 100), &at(150, 150)));
}

#[test]
fn a_reload_hands_over_the_ids_of_unchanged_sources_only() {
    let redis = Redis::start();
    let (path, list) = file(&redis, "ids", "1,a");
    let old = Rig::once(&redis, list.clone());
    fs::remove_file(path).unwrap();

    let mut config = group(vec![ListConfig { label: "renamed".into(), from: Some(1), ..list }]);
    let new = Rig::new(&redis, config.clone(), Some(&old));
    assert!(new.report().ok);
    new.read_local();
    new.wait_for_error("does not exist", "1 a");

    config.id_pattern = IdPattern::new("[0-9]+").unwrap();
    assert_eq!(Rig::new(&redis, config.clone(), Some(&old)).ids(), "1");
    config.lists[0].source = ListSource::File("other".into());
    assert!(!Rig::new(&redis, config, Some(&old)).report().loaded);
}
