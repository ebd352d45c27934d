//! The host.
#![allow(missing_docs, unused)]
#[derive(Clone)]
pub struct Host;
pub struct RdmaDevice {
    pub software: bool,
}
pub struct Port {
    pub pkeys: Vec<u16>,
}
impl Host {
    pub fn rdma_device(&self, _: &str) -> RdmaDevice {
        todo!()
    }
}
impl RdmaDevice {
    pub fn usable_port(&self, _: u8) -> Result<&Port, String> {
        todo!()
    }
}
impl Port {
    pub fn allowed_gids(&self, _: Option<u8>) -> Result<Vec<crate::nic::port::Gid>, String> {
        todo!()
    }
}
