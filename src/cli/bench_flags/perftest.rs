//! The flags of perftest's latency tools that `bench` has no namesake for. Each is honoured, ignored with a note, or
//! refused with what to use instead.

use std::io::Write;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

#[derive(Clone, Copy)]
enum Treatment {
    /// It sets this `RDMAPULSE_` variable: to its own value, or else to the second text.
    Sets(&'static str, &'static str),
    /// It cannot change a round trip here, for this reason.
    Ignored(&'static str),
    /// It would measure something else.
    Refused(&'static str),
    /// It is taken only with this value, and is otherwise refused.
    Only(&'static str, &'static str),
}

use Treatment::{Ignored, Only, Refused, Sets};

pub(super) const ONLY_RC: &str = "rdmapulse measures RC queue pairs only; use perftest for other transports";
pub(super) const OTHER_FIGURES: &str =
    "the figures have other names here, and are round trips; use --json, or give --output the name of a file";
/// What perftest's `--output` takes. Here that flag takes a file.
pub(super) const OUTPUT_VALUES: [&str; 3] = ["latency", "bandwidth", "message_rate"];

/// Flags as `LONG` or `LONG/SHORT`, with `=` after those that take a value.
const FLAGS: &[(&str, Treatment)] = &[
    ("qp-timeout/u=", Sets("RDMA__ACK_TIMEOUT", "")),
    ("retry_count=", Sets("RDMA__RETRY_COUNT", "")),
    ("use_cuda_dmabuf", Sets("GPU__MEMORY", "dma-buf")),
    ("use_data_direct", Sets("GPU__MEMORY", "data-direct")),
    ("connection=", Only("RC", ONLY_RC)),
    ("qp/q=", Only("1", "a round trip is timed on one queue pair; for traffic beside it, use --load")),
    ("post_list/l=", Only("1", "use --batch for requests that share a doorbell, or -x for GPUNetIO's GID index")),
    ("recv_post_list=", Only("1", "receives are posted outside the timed span; leave it out")),
    (
        "report_gbits report-both report-per-port noPeak/N limit_bw/w= limit_msgrate/y=",
        Ignored("it concerns bandwidth, and bench reports times"),
    ),
    (
        "tx-depth/t= rx-depth/r= cq-mod/Q= cqe_poll= disable_dynamic_polling mr_per_qp no_lock use_old_post_send",
        Ignored("one ping is in flight at a time, and the engine sizes and polls its own queues"),
    ),
    (
        "rdma_cm/R comm_rdma_cm/z com_rdma_cm",
        Ignored("the ends connect over their own TCP channel, and -d picks the NIC"),
    ),
    ("outs/o=", Ignored("one ping is in flight at a time. To write the report to a file, give --output")),
    ("perform_warm_up margin/f=", Ignored("every run warms up first")),
    ("cpu_util", Ignored("each end polls with one whole core")),
    ("use_hugepages", Ignored("the buffers are small, and stay registered")),
    ("dont_xchg_versions wait_destroy=", Ignored("the two ends agree on their set-up and their end by themselves")),
    ("data_validation data_validation_debug", Ignored("every payload is checked")),
    ("ipv6 force-link=", Ignored("the link layer is read from the port, and -x picks a GID")),
    ("ipv6-addr", Ignored("a server's address may be IPv6 as it is; RDMAPULSE_CONTROL__LISTEN sets where one listens")),
    ("disable_numa", Ignored("the timed thread runs near its NIC, unless RDMAPULSE_CPU__AFFINITY lists other cores")),
    ("version/V", Refused("use `rdmapulse --version`")),
    ("report-unsorted/U", Refused("samples go to a file, in the order sent; use --csv FILE")),
    (
        "report-cycles/C",
        Refused("a GPU's cycles are not a CPU's, so all figures are times; --csv FILE has nanoseconds"),
    ),
    ("out_json out_json_file=", Refused(OTHER_FIGURES)),
    ("report-counters/W=", Refused("bench reads no counters; `rdmapulse run` exports them on /metrics")),
    (
        "latency_gap= rate_limit= rate_limit_type= rate_units= burst_size= typical_pkt_size=",
        Refused("pings keep to a timetable here, so that a slow one counts against later ones; use --pace 100us"),
    ),
    ("run_infinitely", Refused("a report needs an end; use --duration 8h, or `rdmapulse run` to measure for ever")),
    (
        "bidirectional/b reversed dualport/O",
        Refused("the client times one port's round trips; swap the ends, pick a port with -i, or add --load"),
    ),
    ("events/e vector/X=", Refused("a kernel cannot sleep on an event, so every engine polls; leave it out")),
    ("send_with_imm unsolicited_write", Refused("there is no such operation here; use --op send or --op write-imm")),
    ("pkey_index=", Refused("indices differ between hosts; give the key itself, as in RDMAPULSE_RDMA__PKEY=0x8001")),
    (
        "dlid= hop_limit/L=",
        Refused("the route comes from the two ports; steer it with -x, -S, --tclass or --flow_label"),
    ),
    (
        "source_ip/j= bind_source_ip=",
        Refused("only set-up goes over TCP, by the routing table; -d and -x pick the address that is measured"),
    ),
    (
        "pin_cores= numa_node= cpu_id=",
        Refused("the timed thread runs near its NIC; to pick its cores, set RDMAPULSE_CPU__AFFINITY=2,3"),
    ),
    (
        "use_cuda_pcie_mapping cuda_mem_type= gpu_touch= mmap= mmap-offset= odp use-null-mr use_ib_dm_dmabuf= \
         payload_file_path= tph_mem= ph= disable_pcie_relaxed",
        Refused(
            "each engine registers and fills its own buffers; pick their place with RDMAPULSE_GPU__MEMORY, \
             which is data-direct, dma-buf, peermem or host",
        ),
    ),
    (
        "use_rocm= use_rocm_dmabuf use_musa= use_musa_bus_id= use_musa_dmabuf use_musa_pcie_mapping use_neuron= \
         use_neuron_dmabuf use_hl= use_mlu= use_mlu_dmabuf use_opencl= opencl_platform_id=",
        Refused("rdmapulse drives NVIDIA GPUs only; use --engine cpu to measure between host memories"),
    ),
    ("no_enhanced_reorder", Refused("the NIC's default order is used; --out-of-order asks for the other")),
    (
        "use-srq congest_type= aes_xts encrypt_on_tx sig_before sig_offload aes_block_size= kek_path= \
         credentials_path= data_enc_keys_number= data_enc_key_app_path=",
        Refused("rdmapulse uses plain queue pairs with the NIC's defaults; use perftest to measure this feature"),
    ),
    (
        "mcg MGID/M= connectionless log_dci_streams= log_active_dci_streams= source_mac/B= dest_mac/E= dest_ip/J= \
         dest_port/K= source_port/k= ethertype/Y= server/Z client/P mac_fwd/v use_rss/G remote_mac= local_mac= \
         remote_ip= local_ip= remote_port= local_port= tcp raw_ipv6 promiscuous sniffer raw_mcast flows= flows_burst= \
         reply_every= vlan_en vlan_pcp=",
        Refused(ONLY_RC),
    ),
];

struct Flag {
    long: &'static str,
    short: Option<char>,
    takes_value: bool,
    treatment: Treatment,
}

impl Flag {
    fn all() -> impl Iterator<Item = Self> {
        FLAGS.iter().flat_map(|&(names, treatment)| {
            names.split_whitespace().map(move |name| {
                let (long, short) = name.split_once('/').unwrap_or((name.trim_end_matches('='), ""));
                Self { long, short: short.chars().next(), takes_value: name.ends_with('='), treatment }
            })
        })
    }

    /// Its id among clap's arguments, where the name of one of ours may be taken.
    fn id(&self) -> &'static str {
        if self.long == "server" { "raw_server" } else { self.long }
    }

    fn argument(&self) -> Arg {
        let argument = Arg::new(self.id()).long(self.long).short(self.short).hide(true).action(ArgAction::Set);
        if self.takes_value { argument } else { argument.num_args(0).default_missing_value("") }
    }

    fn name(&self) -> String {
        self.short.map_or(format!("--{}", self.long), |short| format!("-{short} (--{})", self.long))
    }
}

/// What perftest's flags on a command line come to.
#[derive(Default)]
pub(super) struct PerftestFlags {
    /// Variables of the config, without their prefix.
    pub(super) variables: Vec<(&'static str, String)>,
    notes: Vec<String>,
}

/// Tells the user how a flag was taken.
pub(super) fn note(text: &str) {
    // With stderr closed there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "note: {text}");
}

impl PerftestFlags {
    pub(super) fn print_notes(&self) {
        self.notes.iter().for_each(|text| note(text));
    }
}

impl clap::FromArgMatches for PerftestFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (mut flags, mut refusals) = (Self::default(), Vec::new());
        for flag in Flag::all() {
            let Some(value) = matches.get_one::<String>(flag.id()) else { continue };
            match flag.treatment {
                Sets(key, fixed) => flags.variables.push((key, format!("{value}{fixed}"))),
                Only(allowed, _) if value.eq_ignore_ascii_case(allowed) => {}
                Ignored(why) => flags.notes.push(format!("perftest's {} is ignored: {why}", flag.name())),
                Refused(why) | Only(_, why) => {
                    refusals.push(format!("perftest's {} cannot be used: {why}", flag.name()))
                }
            }
        }
        if refusals.is_empty() {
            Ok(flags)
        } else {
            Err(clap::Error::raw(ErrorKind::InvalidValue, refusals.join("\n")))
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for PerftestFlags {
    /// Like perftest, it takes any start of a flag that is not ambiguous, such as `--report_gbit`.
    fn augment_args(command: Command) -> Command {
        command.infer_long_args(true).args(Flag::all().map(|flag| flag.argument()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
