//! `keepwarm init`, `schema` and `completions`.

use std::{fs::read_to_string, process::Command};

use crate::support::Project;

const SCHEMA: &str = include_str!("../hotkeys.schema.json");

#[test]
fn init_writes_a_file_that_passes_check_and_the_schema_that_it_names() {
    let project = Project::new("");
    project.keepwarm(&["init", "-c", "new.yaml"]).expect(0);
    project.keepwarm(&["check", "-c", "new.yaml"]).expect(0);
    let starter = read_to_string(project.path("new.yaml")).unwrap();
    let named = starter.lines().next().unwrap().split_once("$schema=").unwrap().1;
    assert_eq!(read_to_string(project.path(named)).unwrap(), project.keepwarm(&["schema"]).stdout);
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::new("# mine");
    project.write("hotkeys.schema.json", "mine");
    assert!(project.keepwarm(&["init"]).expect(1).stderr.contains("hotkeys.yaml is there already"));
    project.keepwarm(&["init", "-c", "other.yaml"]).expect(0);
    assert!(read_to_string(project.path("hotkeys.yaml")).unwrap().starts_with("# mine"));
    assert_eq!(read_to_string(project.path("hotkeys.schema.json")).unwrap(), "mine");
    assert!(project.keepwarm(&["init", "-c", "no/such.yaml"]).expect(1).stderr.contains("cannot write no/such.yaml"));
}

#[test]
fn the_committed_schema_is_current() {
    let printed = Project::new("").keepwarm(&["schema"]).expect(0).stdout;
    assert!(printed == SCHEMA, "run `cargo run -- schema > hotkeys.schema.json`");
}

#[test]
fn bash_completes_a_command_and_an_option() {
    let project = Project::new("");
    project.write("complete.bash", project.keepwarm(&["completions", "bash"]).expect(0).stdout);
    let script = r#". ./complete.bash
        COMP_WORDS=(keepwarm pa) COMP_CWORD=1; _keepwarm keepwarm pa keepwarm; echo "${COMPREPLY[@]}"
        COMP_WORDS=(keepwarm warm --dr) COMP_CWORD=2; _keepwarm keepwarm --dr warm; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script]).current_dir(&project.dir).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "pause\n--dry-run\n");
}
