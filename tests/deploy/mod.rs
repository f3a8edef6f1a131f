//! What is in deploy/, as far as the real binary and a real Prometheus can check it. `make test-deploy` does the rest.

mod prometheus;

use std::process::Command;

use crate::support::Project;

const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yml");

#[track_caller]
fn promtool(command: impl FnOnce(&mut Command) -> &mut Command) {
    let output = command(&mut Command::new("promtool")).output().expect("promtool; `make test` installs it");
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

#[test]
fn each_alert_fires_on_its_symptom_and_not_in_normal_life() {
    promtool(|command| command.args(["test", "rules", "deploy/monitoring/alerts.test.yml"]));
}

#[test]
fn each_alert_has_a_test_and_an_entry_in_the_runbook() {
    let (runbook, tests) =
        (include_str!("../../docs/runbook.md"), include_str!("../../deploy/monitoring/alerts.test.yml"));
    let names: Vec<&str> = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(names.len(), runbook.matches("\n## Keepwarm").count());
    for name in names {
        assert!(runbook.contains(&format!("\n## {name}\n")), "{name} is not in the runbook");
        assert!(ALERTS.contains(&format!("runbook.md#{}\n", name.to_lowercase())), "{name} does not link to it");
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "{name} has no test");
    }
}

#[test]
fn the_shipped_configs_are_valid() {
    promtool(|command| command.args(["check", "config", "deploy/compose/prometheus.yml"]));
    for folder in ["config", "capture/config"] {
        let config = &format!("{}/deploy/{folder}/hotkeys.yaml", env!("CARGO_MANIFEST_DIR"));
        let project = Project::new("");
        let mut check = project.command(&["check", "-c", config]);
        check.env("REDIS_URL", "redis://127.0.0.1:1").env("DATABASE_URL", "postgres://127.0.0.1:1/shop");
        let output = check.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
