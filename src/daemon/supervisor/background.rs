//! What a group keeps up for its readers: its Bloom filter, and the decay of their read counts.

use std::time::Duration;

use crate::{
    daemon::{bloom, config::ListSource, metrics::Metrics, origin::Limiters, web::GroupView},
    store::Store,
};

/// Ends at once for a group that has neither, and otherwise never.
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
    async {
        tokio::join!(futures_util::future::OptionFuture::from(builder.map(bloom::Builder::run)), decaying);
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
