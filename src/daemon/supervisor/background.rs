//! A group's background jobs: its Bloom filter, the decay of read counts, and the checks of coming lists.

use std::time::Duration;

use futures_util::future::OptionFuture;

use super::coming;
use crate::{
    daemon::{bloom, config::ListSource, metrics::Metrics, origin::Limiters, web::GroupView},
    store::Store,
};

/// Ends at once for a group that has none of them.
pub(super) fn of(
    view: &GroupView,
    store: &Store,
    limiters: &Limiters,
    metrics: &Metrics,
) -> impl Future<Output = ()> + use<> {
    let group = &view.config;
    let builder = group.bloom.clone().and_then(|config| {
        let limiter = limiters.get(&config.origin.name)?.clone();
        Some(bloom::Builder::new(
            group.clone(),
            config,
            store.clone(),
            limiter,
            metrics.bloom(&group.name),
            view.summaries.clone(),
        ))
    });
    let decaying = group.lists.iter().filter_map(|list| match &list.source {
        ListSource::Redis { key, decay: true, .. } => Some(decay(store.clone(), key.clone())),
        _ => None,
    });
    let decaying = futures_util::future::join_all(decaying);
    let is_coming = group.lists.iter().any(|list| list.opens_after(store.now()).is_some());
    let checking = is_coming
        .then(|| Box::pin(coming::check_lists(view.clone(), limiters.loader(group).ok().flatten(), store.clone())));
    let background = view.background.clone();
    // What was found of lists or a filter that are no longer configured must not stay.
    background.lock().coming.clear();
    background.lock().bloom_error = None;
    let building = builder.map(|builder| builder.run(move |error| background.lock().bloom_error = error));
    async {
        tokio::join!(OptionFuture::from(building), OptionFuture::from(checking), decaying);
    }
}

async fn decay(store: Store, set: String) {
    let mut refused = false;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if let Err(error) = store.decay_reads(&set).await
            && error.is_refusal()
            && !std::mem::replace(&mut refused, true)
        {
            tracing::warn!(set, %error, "cannot decay the read counts");
        }
    }
}
