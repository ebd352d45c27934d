//! The routes that change something.

use axum::extract::{Json, Query, State};
use serde::Deserialize;
use std::time::SystemTime;

use super::service::{HttpError, Service};
use crate::base::error::Invalid;
use crate::base::names::check_name;
use crate::daemon::demo::injection::InjectedFault;
use crate::daemon::node::on_demand::request::{Request, Results};
use crate::daemon::state::pauses::{DEFAULT_LENGTH, parse_length};
use crate::host::gpus::Selector;

// Each change runs as a task of its own, so that a client who hangs up cannot leave it half done.

pub(super) async fn reload(State(Service { node, .. }): State<Service>) -> Result<&'static str, HttpError> {
    tokio::spawn(async move { node.reload().await }).await??;
    Ok("reloaded\n")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PauseQuery {
    gpu: Option<String>,
    #[serde(rename = "for")]
    length: Option<String>,
    owner: Option<String>,
}

/// What is added to the answer when a change of the pauses could not be stored.
const NOT_STORED: &str = "; this will not outlast a restart, since state_dir cannot be written: see the log";

impl PauseQuery {
    fn owner(&self) -> Result<Option<String>, Invalid> {
        self.owner.iter().try_for_each(|owner| check_name("owner", owner)).map_err(Invalid)?;
        Ok(self.owner.clone())
    }

    fn gpu(&self) -> Result<Option<Selector>, Invalid> {
        self.gpu.as_deref().map(str::parse).transpose().map_err(Invalid)
    }
}

pub(super) async fn pause(
    State(Service { node, paused, .. }): State<Service>,
    Query(query): Query<PauseQuery>,
) -> Result<String, HttpError> {
    let (gpu, length) =
        (query.gpu()?, query.length.as_deref().map_or(Ok(DEFAULT_LENGTH), parse_length).map_err(Invalid)?);
    let owner = query.owner()?;
    let is_whole_node = gpu.is_none();
    let change = async move {
        let is_stored = node.pause(owner.as_deref(), gpu, length).await?;
        if is_whole_node {
            paused.notify_one();
        }
        anyhow::Ok(if is_stored { "" } else { NOT_STORED })
    };
    let note = tokio::spawn(change).await??;
    Ok(format!("paused for {}{note}\n", humantime::format_duration(length)))
}

pub(super) async fn resume(
    State(Service { node, .. }): State<Service>,
    Query(query): Query<PauseQuery>,
) -> Result<String, HttpError> {
    let (owner, gpu) = (query.owner()?, query.gpu()?);
    let change = async move {
        let is_stored = node.resume(owner.as_deref(), gpu).await?;
        let is_held = owner.is_some() && (node.is_paused() || !node.pauses().gpus_paused(SystemTime::now()).is_empty());
        let [held, stored] = [(is_held, "; other pauses still hold"), (!is_stored, NOT_STORED)];
        anyhow::Ok(String::from_iter([held, stored].map(|(applies, note)| if applies { note } else { "" })))
    };
    Ok(format!("resumed{}\n", tokio::spawn(change).await??))
}

/// Unlike the changes above, it ends when its client hangs up.
pub(super) async fn probe(
    State(Service { node, .. }): State<Service>,
    Json(request): Json<Request>,
) -> Result<Json<Results>, HttpError> {
    Ok(Json(node.probe_on_demand(request).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InjectQuery {
    fault: InjectedFault,
}

pub(super) async fn inject(
    State(service): State<Service>,
    Query(InjectQuery { fault }): Query<InjectQuery>,
) -> Result<String, HttpError> {
    let injector = service.injector.ok_or_else(|| Invalid("only a demo on the emulated NIC takes faults".into()))?;
    injector.inject(&service.node, fault);
    Ok(format!("the fault is now {fault}\n"))
}
