//! The choice of an engine, with each candidate failing in turn.

use std::sync::Arc;

use rdmapulse::base::error::{ErrorKind, Result};
use rdmapulse::engine::fallback::{EngineChoice, Fallback, select_engine};
use rdmapulse::engine::kinds::{Engine, QueueMemory, Registration};
use rdmapulse::rdma::emulated::Emulated;

use crate::fakes::Flaw::{self, *};
use crate::fakes::{FakeDriver, FakeNic, Flaws};
use crate::port_engines::{alone, kernel, path, port_engine};

fn select(flaws: &[Flaw], choice: EngineChoice) -> Result<(Engine, QueueMemory, Registration, Vec<Fallback>)> {
    let _alone = alone();
    let flaws = Flaws(flaws.iter().copied().collect());
    let driver = FakeDriver::new(flaws.clone());
    let base = port_engine(Arc::new(FakeNic(flaws, Emulated::default())), None);
    let result = select_engine(&base, &|| Ok(kernel(&driver, Engine::Gpu)), &Default::default(), choice, path());
    let uses_gpu = result.as_ref().is_ok_and(|(port_engine, _)| port_engine.kernel.is_some());
    assert_eq!(driver.held().is_some(), uses_gpu, "a context is kept only while it is used");
    result.map(|(port_engine, fallbacks)| (port_engine.engine(), port_engine.queues(), port_engine.memory(), fallbacks))
}

#[test]
fn each_flaw_causes_one_fallback_and_is_named() {
    use Engine::{Cpu, Gpu, GpuAssisted, GpuProxy};
    use Registration::{DataDirect, DmaBuf, Host, Peermem};
    let all = |cause| vec![("gpu", cause), ("gpu-assisted", cause), ("gpu-proxy", cause)];
    for (flaws, engine, memory, causes) in [
        (&[][..], Gpu, DmaBuf, vec![]),
        (&[HasDataDirect], Gpu, DataDirect, vec![]),
        (&[HasDataDirect, NoDataDirectExport], Gpu, DmaBuf, vec![("data-direct", "NoDataDirectExport")]),
        (&[NoDevx], Gpu, DmaBuf, vec![("gpu-queues", "NoDevx")]),
        (&[QueuesFault], Gpu, DmaBuf, vec![("gpu-queues", "sticky")]),
        (&[DamagesInline], Gpu, DmaBuf, vec![("gpu-queues", "28 B did not land as it was sent")]),
        (
            &[RefusesReads],
            Gpu,
            DmaBuf,
            vec![("gpu-queues", "with read, a request failed with the status \"remote access\"")],
        ),
        (&[DamagesReplies], Gpu, Host, vec![("dma-buf", "224 B did not land"), ("peermem", "224 B did not land")]),
        (&[DmaBufFaults], Gpu, Peermem, vec![("dma-buf", "sticky")]),
        (&[NoExport], Gpu, Peermem, vec![("dma-buf", "NoExport")]),
        (&[NoDmaBuf], Gpu, Peermem, vec![("dma-buf", "NoDmaBuf")]),
        (&[NoDmaBuf, NoPeermem], Gpu, Host, vec![("dma-buf", "NoDmaBuf"), ("peermem", "NoPeermem")]),
        (&[Acs], Gpu, Host, vec![("dma-buf", "ACS"), ("peermem", "ACS")]),
        (&[DoorbellUnmappable], GpuAssisted, DmaBuf, vec![("gpu", "DoorbellUnmappable")]),
        (&[DoorbellLost], GpuAssisted, DmaBuf, vec![("gpu", "doorbell does not reach the NIC")]),
        (&[DoorbellFaults], GpuAssisted, DmaBuf, vec![("gpu", "sticky")]),
        (&[NotMlx5], GpuProxy, DmaBuf, vec![("gpu", "NotMlx5"), ("gpu-assisted", "NotMlx5")]),
        (&[NoPinning], Cpu, Host, all("NoPinning")),
        (&[LaunchFails], Cpu, Host, all("LaunchFails")),
    ] {
        let (got_engine, queues, got_memory, fallbacks) = select(flaws, EngineChoice::default()).unwrap();
        let keeps_gpu_queues = engine == Gpu && causes.iter().all(|(name, _)| *name != "gpu-queues");
        assert_eq!(queues == QueueMemory::Gpu, keeps_gpu_queues, "{flaws:?}: {fallbacks:?}");
        assert_eq!(
            (got_engine, got_memory, fallbacks.len()),
            (engine, memory, causes.len()),
            "{flaws:?}: {fallbacks:?}"
        );
        for (fallback, (name, cause)) in fallbacks.iter().zip(causes) {
            assert!(fallback.name == name && fallback.cause.message.contains(cause), "{flaws:?}: {fallback:?}");
        }
    }
}

#[test]
fn an_engine_that_faulted_the_gpu_is_not_tried_again() {
    let (_alone, flaws) = (alone(), Flaws([DoorbellFaults].into()));
    let (driver, barred) = (FakeDriver::new(flaws.clone()), Default::default());
    let base = port_engine(Arc::new(FakeNic(flaws, Emulated::default())), None);
    for contexts in [2, 3] {
        let (port_engine, _) =
            select_engine(&base, &|| Ok(kernel(&driver, Engine::Gpu)), &barred, EngineChoice::default(), path())
                .unwrap();
        assert_eq!((port_engine.engine(), driver.contexts.lock().unwrap().len()), (Engine::GpuAssisted, contexts));
    }
}

#[test]
fn only_what_faulted_the_gpu_is_barred() {
    let dma_buf = EngineChoice { memory: Some(Registration::DmaBuf), ..EngineChoice::default() };
    for (flaw, choice, name, engine) in [
        (DoorbellFaults, dma_buf, "gpu", Engine::GpuAssisted),
        (QueuesFault, dma_buf, "gpu-queues", Engine::Gpu),
        (DmaBufFaults, dma_buf, "dma-buf", Engine::Cpu),
        (DmaBufFaults, EngineChoice::default(), "dma-buf", Engine::Gpu),
    ] {
        let (_alone, flaws) = (alone(), Flaws([flaw].into()));
        let (driver, barred) = (FakeDriver::new(flaws.clone()), Default::default());
        let base = port_engine(Arc::new(FakeNic(flaws, Emulated::default())), None);
        let (port_engine, _) =
            select_engine(&base, &|| Ok(kernel(&driver, Engine::Gpu)), &barred, choice, path()).unwrap();
        assert_eq!(
            (port_engine.engine(), barred.into_inner().unwrap()),
            (engine, [name.to_string()].into()),
            "{flaw:?}"
        );
    }
}

#[test]
fn the_cpu_too_must_pass_an_exchange() {
    assert_eq!(select(&[DeadNic], EngineChoice::default()).unwrap_err().kind, ErrorKind::Device);
}

#[test]
fn what_is_named_never_falls_back() {
    let named = |engine, memory| EngineChoice { engine: Some(engine), memory, queues: None };
    assert_eq!(select(&[DoorbellUnmappable], named(Engine::Gpu, None)).unwrap_err().message, "DoorbellUnmappable");
    assert_eq!(select(&[NoDmaBuf], named(Engine::Gpu, Some(Registration::DmaBuf))).unwrap_err().message, "NoDmaBuf");
    assert_eq!(
        select(&[], named(Engine::GpuProxy, Some(Registration::Host))),
        Ok((Engine::GpuProxy, QueueMemory::Host, Registration::Host, vec![]))
    );
    let with_queues = |queues, engine| EngineChoice { engine, memory: Some(Registration::Host), queues: Some(queues) };
    assert_eq!(select(&[NoDevx], with_queues(QueueMemory::Gpu, Some(Engine::Gpu))).unwrap_err().message, "NoDevx");
    assert_eq!(select(&[NoDevx], with_queues(QueueMemory::Gpu, None)).unwrap().0, Engine::Cpu);
    assert_eq!(
        select(&[], with_queues(QueueMemory::Host, None)),
        Ok((Engine::Gpu, QueueMemory::Host, Registration::Host, vec![]))
    );
}
