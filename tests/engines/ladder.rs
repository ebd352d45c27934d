//! The ladder, with each step failing in turn.

use std::sync::Arc;

use rdmapulse::engine::ladder::{StepDown, Wish, climb};
use rdmapulse::engine::{Engine, Registration};
use rdmapulse::fault::{ErrorKind, Result};
use rdmapulse::nic::emulated::Emulated;

use crate::fakes::Flaw::{self, *};
use crate::fakes::{FakeDriver, FakeNic, Flaws};
use crate::rigs::{alone, kernel, path, rig};

fn climbed(flaws: &[Flaw], wish: Wish) -> Result<(Engine, Registration, Vec<StepDown>)> {
    let _alone = alone();
    let flaws = Flaws(flaws.iter().copied().collect());
    let driver = FakeDriver::new(flaws.clone());
    let base = rig(Arc::new(FakeNic(flaws, Emulated::default())), None);
    let result = climb(&base, &|| Ok(kernel(&driver, Engine::Gpu)), &Default::default(), wish, path());
    let uses_gpu = result.as_ref().is_ok_and(|(rig, _)| rig.kernel.is_some());
    assert_eq!(driver.held().is_some(), uses_gpu, "a context is kept only while it is used");
    result.map(|(rig, steps)| (rig.engine(), rig.memory(), steps))
}

#[test]
fn each_flaw_costs_one_rung_and_is_named() {
    use Engine::{Cpu, Gpu, GpuAssisted, GpuProxy};
    use Registration::{DmaBuf, Host, Peermem};
    let all = |cause| vec![("gpu", cause), ("gpu-assisted", cause), ("gpu-proxy", cause)];
    for (flaws, engine, memory, causes) in [
        (&[][..], Gpu, DmaBuf, vec![]),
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
        let (got_engine, got_memory, steps) = climbed(flaws, Wish::default()).unwrap();
        assert_eq!((got_engine, got_memory, steps.len()), (engine, memory, causes.len()), "{flaws:?}: {steps:?}");
        for (step, (rung, cause)) in steps.iter().zip(causes) {
            assert!(step.rung == rung && step.cause.message.contains(cause), "{flaws:?}: {step:?}");
        }
    }
}

#[test]
fn a_rung_that_faulted_the_gpu_is_not_tried_again() {
    let (_alone, flaws) = (alone(), Flaws([DoorbellFaults].into()));
    let (driver, barred) = (FakeDriver::new(flaws.clone()), Default::default());
    let base = rig(Arc::new(FakeNic(flaws, Emulated::default())), None);
    for contexts in [2, 3] {
        let (rig, _) = climb(&base, &|| Ok(kernel(&driver, Engine::Gpu)), &barred, Wish::default(), path()).unwrap();
        assert_eq!((rig.engine(), driver.contexts.lock().unwrap().len()), (Engine::GpuAssisted, contexts));
    }
}

#[test]
fn the_cpu_too_must_pass_an_exchange() {
    assert_eq!(climbed(&[DeadNic], Wish::default()).unwrap_err().kind, ErrorKind::Device);
}

#[test]
fn what_is_named_never_falls_back() {
    let named = |engine, memory| Wish { engine: Some(engine), memory };
    assert_eq!(climbed(&[DoorbellUnmappable], named(Engine::Gpu, None)).unwrap_err().message, "DoorbellUnmappable");
    assert_eq!(climbed(&[NoDmaBuf], named(Engine::Gpu, Some(Registration::DmaBuf))).unwrap_err().message, "NoDmaBuf");
    assert_eq!(
        climbed(&[], named(Engine::GpuProxy, Some(Registration::Host))),
        Ok((Engine::GpuProxy, Registration::Host, vec![]))
    );
}
