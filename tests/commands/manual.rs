//! The docs say what is true of their configs and their links.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Certificates, Project};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = [root.to_owned(), root.join("docs")].into_iter().flat_map(|folder| folder.read_dir().unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn every_config_in_the_docs_passes_check() {
    let mut pages = pages();
    pages.push(("hotkeys.yaml".into(), format!("```yaml\n{}```", include_str!("../../hotkeys.yaml"))));
    let certificates = Certificates::issue();
    let mut checked = 0;
    for (page, text) in &pages {
        for config in captures(r"(?s)```yaml\n(.*?)```", text) {
            let project = Project::new("");
            project.write("hotkeys.yaml", config);
            let place = |name: &str, content: &[u8]| {
                std::fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
                project.write(name, content);
            };
            captures(r"\bfile: ([\w./-]+)", config).into_iter().for_each(|name| place(name, b""));
            for (field, source) in [("ca", "ca.crt"), ("cert", "client.crt"), ("key", "client.key")] {
                let names = captures(&format!(r"\b{field}: ([\w./-]+\.(?:pem|crt|key))"), config);
                names.into_iter().for_each(|name| place(name, &std::fs::read(certificates.path(source)).unwrap()));
            }
            let mut check = project.command(&["check"]);
            for name in captures(r"\$\{(\w+)\}", config) {
                check.env(
                    name,
                    match name {
                        "DATABASE_URL" => "postgres://127.0.0.1:1/shop",
                        "REDIS_URL" => "redis://127.0.0.1:1",
                        _ => "secret",
                    },
                );
            }
            let output = check.output().unwrap();
            assert!(
                output.status.success(),
                "{}:\n{config}\n{}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            checked += 1;
        }
    }
    assert!(checked > 1);
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (page, text) in pages() {
        for link in captures(r"\]\(([^)\s:]+)\)", &text) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            if !part.is_empty() {
                let target = std::fs::read_to_string(target).unwrap();
                assert!(
                    captures(r"(?m)^#+ (.*)", &target).iter().any(|title| anchor(title) == part),
                    "{}: {link}",
                    page.display()
                );
            }
        }
    }
}
