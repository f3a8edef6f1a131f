//! The runbook as a page, so that a problem can link to it where there is no internet.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

const HEAD: &str = r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>Runbook · keepwarm</title><link rel="icon" href="../icon.svg"><link rel="stylesheet" href="../style.css">
<body id="runbook">"#;

pub(super) static PAGE: LazyLock<String> = LazyLock::new(|| {
    let mut events = Parser::new_ext(include_str!("../../../docs/runbook.md"), Options::ENABLE_TABLES).peekable();
    let (mut shown, mut other_page) = (Vec::new(), None);
    while let Some(mut event) = events.next() {
        match &mut event {
            Event::Start(Tag::Heading { id, .. }) => {
                if let Some(Event::Text(title)) = events.peek() {
                    *id = Some(title.to_lowercase().replace(' ', "-").into());
                }
            }
            // The other pages are not served, so they are only named.
            Event::Start(Tag::Link { dest_url, .. }) if !dest_url.starts_with('#') => {
                other_page = dest_url.split('#').next().map(|page| format!(" (docs/{page})"));
                continue;
            }
            Event::End(TagEnd::Link) => event = other_page.take().map_or(event, |name| Event::Text(name.into())),
            _ => {}
        }
        shown.push(event);
    }
    let mut page = HEAD.to_owned();
    html::push_html(&mut page, shown.into_iter());
    page
});
