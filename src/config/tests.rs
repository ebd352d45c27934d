use super::cost::Cost;
use super::load::Source;
use super::*;
use crate::base::address::PeerAddress;
use crate::base::error::Invalid;

fn parse(text: &str, environment: &[(&str, &str)]) -> Result<Config, Invalid> {
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Source { file: Some("node.toml".into()), environment, ..Source::default() }.parse(text)
}

#[test]
fn the_sample_config_spells_out_the_defaults() {
    let mut sample = parse(include_str!("../../deploy/rdmapulse.toml"), &[]).unwrap();
    assert!(!Cost(&sample, 4).to_string().contains("warning"), "its other probes fit the budget");
    assert!(sample.probes.iter().any(|probe| probe.size >= 4096), "small pings stay green when the MTU is wrong");
    sample.probes.truncate(1);
    assert_eq!(sample, Config::default());
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "[gpu]\nengine='gpu'\nbudget=0.005\n[[probes]]\nsize=4096\ndeadline='50us'\nobjective=0.999";
    let saved = "\u{feff}# ours\r\n[gpu]\r\nengine='GPU'\r\nbudget='0.5 %'\r\n\r\n[[probes]]\r\nsize='4 KiB'\r\n\
                 deadline='50 µs'\r\nobjective='99.9%'";
    assert_eq!(parse(saved, &[]).unwrap(), parse(clean, &[]).unwrap());
    assert_eq!(parse("peers.fanout = '4'\ngpu.budget = '0.002'", &[]), Ok(Config::default()));
}

#[test]
fn peers_that_are_found_later_get_no_more_queue_pairs_than_a_port_may_have() {
    let config = parse("peers = { file = 'peers', fanout = 'all' }\n[[probes]]\nflow_labels = 256", &[]).unwrap();
    assert_eq!(config.fanout(), 64);
}

#[test]
fn peers_are_read_in_every_usual_form() {
    for (text, host, port) in [
        ("GPU-002", "gpu-002", 18585),
        ("gpu-002.example:7", "gpu-002.example", 7),
        ("2001:db8::7", "2001:db8::7", 18585),
        ("[2001:DB8::7]", "2001:db8::7", 18585),
        ("[2001:db8::7]:9", "2001:db8::7", 9),
    ] {
        let peer = PeerAddress { host: host.into(), port };
        assert_eq!((text.parse(), peer.to_string().parse()), (Ok(peer.clone()), Ok(peer)));
    }
}

#[test]
fn each_mistake_names_its_place_and_its_fix() {
    for (text, expected) in [
        ("[rdma]\ndevises = []", &["line 2", "devises", "`devices`"][..]),
        ("[[probes]]\n\ninterval = 5", &["line 3", "no unit", "\"5ms\""]),
        ("[[probes]]\ndeadline = '50'", &["line 2", "no unit"]),
        ("[[probes]]\ntimeout = 'soon'", &["line 2", "not a duration"]),
        ("[[probes]]\ntimeout = '18446744073709551615s 1000000000ns'", &["line 2", "too large"]),
        ("[[probes]]\ntimeout = '1s 0'", &["line 2", "not a duration"]),
        ("cpu.affinity = [0, 99999999]", &["cpu.affinity", "below 1024"]),
        ("peers = { static = 'n[1-100]', fanout = 'all' }\n[[probes]]\nflow_labels = 256", &["16384 queue pairs"]),
        ("[[probes]]\nsize = 0", &["probes[0] (\"write\")", "1 B to 1 MiB"]),
        ("[[probes]]\nsize = '2MiB'", &["size is 2097152"]),
        ("[[probes]]\nsize = -1", &["line 2", "1 B to 1 MiB"]),
        ("[[probes]]\nop = 'fetch-add'\nsize = 4", &["always of 8 B"]),
        ("[[probes]]\nbatch = 65", &["1 to 64"]),
        ("[[probes]]\nflow_labels = [7, 7]", &["different labels"]),
        ("[[probes]]\nflow_labels = 4000000000", &["1 to 256"]),
        ("[[probes]]\nburst = 0", &["burst is 0"]),
        ("[[probes]]\ninterval = '1ms'", &["set pace"]),
        ("[[probes]]\ndeadline = '1s'", &["at most the timeout"]),
        ("[[probes]]\npace = '1s'", &["lower burst"]),
        ("[[probes]]\npace = '500y'\nburst = 9999", &["lower burst"]),
        ("[[probes]]\nobjective = 99.9", &["line 2", "0 to 1"]),
        ("[[probes]]\nobjective = nan", &["line 2", "0 to 1"]),
        ("[[probes]]\n[[probes]]", &["probes[1]", "its own"]),
        ("[[probes]]\ncontinuous = true\npace = '1ms'", &["dedicated = true"]),
        ("dedicated = true\n[[probes]]\ncontinuous = true", &["needs a pace"]),
        ("[control]\nlisten = '0.0.0.0:18585'", &["key_file", "keygen"]),
        ("[http]\nlisten = '9785'", &["line 2", "127.0.0.1:9785"]),
        ("[gpu]\nengine = 'cuda'", &["auto, gpu, gpu-assisted, gpu-proxy, cpu"]),
        ("[gpu]\nbudget = 0", &["gpu.engine = \"cpu\""]),
        ("[rdma]\nack_timeout = 0", &["rdma.ack_timeout is 0", "1 to 31"]),
        ("[rdma]\ndevices = ['../x']", &["line 2", "mlx5_0:1"]),
        ("[peers]\nstatic = ['http://a']", &["line 2", "gpu-002"]),
        ("[metrics]\nbuckets = ['2us', '1us']", &["longer than the last"]),
        ("[peers]\nstatic = ['gpu-[0-99999999999]']", &["line 2", "65536 hosts"]),
        ("[peers]\nfanout = 0", &["line 2", "1 to 1024", "all"]),
        ("[peers.zones]\na = 'n[1-2]'\nb = 'n2'", &["n2 is in both a and b"]),
        ("[http]\ntls_key_file = 'key'", &["set both"]),
        ("[metrics]\ndetail = 'some'", &["line 2", "`fleet`"]),
        ("peers = [", &["line 1"]),
    ] {
        let message = parse(text, &[]).unwrap_err().0;
        assert!(message.starts_with("node.toml") && expected.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn the_environment_overrides_keys_of_every_type() {
    let environment = [
        ("RDMAPULSE_NODE", "007"),
        ("RDMAPULSE_HTTP__LISTEN", ":9000"),
        ("RDMAPULSE_RDMA__PKEY", "0x8001"),
        ("RDMAPULSE_RDMA__DEVICES", "mlx5_0"),
        ("RDMAPULSE_PEERS__STATIC", "a, n[1,2], b:1"),
        ("RDMAPULSE_CPU__AFFINITY", "2,3"),
        ("RDMAPULSE_GPU__EXCLUDE", "[0, 'all']"),
        ("RDMAPULSE_GPU__MAP__MLX5_0", "1"),
        ("RDMAPULSE_PROBES__0__DEADLINE", "20us"),
        ("RDMAPULSE_PROBES__1__NAME", "big"),
        ("RDMAPULSE_SERVICE_HOST", "192.0.2.1"),
        ("STATE_DIRECTORY", "/var/lib/a:/var/lib/b"),
    ];
    let same = "node='007'\nstate_dir='/var/lib/a'\nhttp.listen='0.0.0.0:9000'\nrdma={pkey=0x8001,devices=['mlx5_0'],inline=0}\n\
                peers.static=['a','n1','n2','b:1']\ncpu.affinity=[2,3]\ngpu={exclude=['0','all'],map={mlx5_0=1}}\n\
                probes=[{deadline='20us',objective=0.999},{name='big'}]";
    assert_eq!(parse("node = 'file'\nrdma.inline = 0", &environment).unwrap(), parse(same, &[]).unwrap());
}

#[test]
fn a_variable_means_what_the_same_key_means_in_a_file() {
    for (key, value, same) in [
        ("ZONE", "0x10", "zone = '0x10'"),
        ("ZONE", "1.10", "zone = '1.10'"),
        ("ZONE", "true", "zone = 'true'"),
        ("ZONE", "\"rack1\"", "zone = 'rack1'"),
        ("DEDICATED", "true", "dedicated = true"),
        ("HTTP__LISTEN", "[::]:9785", "http.listen = '[::]:9785'"),
        ("PEERS__STATIC", "[2001:db8::7],b", "peers.static = ['2001:db8::7', 'b']"),
        ("PEERS__STATIC", "", "peers.static = []"),
        ("PEERS__FANOUT", "8", "peers.fanout = 8"),
        ("PEERS__ZONES__RACK1", "n[1,2]", "peers.zones.rack1 = ['n1', 'n2']"),
        ("RDMA__DEVICES", "mlx5_0, mlx5_1:2", "rdma.devices = ['mlx5_0', 'mlx5_1:2']"),
        ("RDMA__RAILS__MLX5_0:1", "7", "rdma.rails = { 'mlx5_0:1' = '7' }"),
        ("RDMA__TRAFFIC_CLASS", "0x68", "rdma.traffic_class = 104"),
        ("CPU__AFFINITY", "", "cpu.affinity = []"),
        ("CPU__AFFINITY", "[]", "cpu.affinity = []"),
        ("GPU__BUDGET", "0.005", "gpu.budget = '0.5%'"),
        ("GPU__EXCLUDE", "0,0000:3b:00.0", "gpu.exclude = [0, '0000:3b:00.0']"),
        ("METRICS__BUCKETS", "5us,1ms", "metrics.buckets = ['5us', '1ms']"),
        ("LIMITS__POLLING", "2", "limits.polling = 2.0"),
        ("BASELINE__THRESHOLDS__P99", "30%", "baseline.thresholds.p99 = 0.3"),
        ("PROBES__0__SIZE", "4096", "probes = [{ objective = 0.999, size = '4KiB' }]"),
        ("PROBES__0__FLOW_LABELS", "4", "probes = [{ objective = 0.999, flow_labels = 4 }]"),
        ("PROBES__0__FLOW_LABELS", "4,9", "probes = [{ objective = 0.999, flow_labels = [4, 9] }]"),
        ("PROBES__1", "{ name = 'r', op = 'read' }", "probes = [{ objective = 0.999 }, { name = 'r', op = 'read' }]"),
    ] {
        assert_eq!(parse("", &[(&format!("RDMAPULSE_{key}"), value)]), Ok(parse(same, &[]).unwrap()), "{key}={value}");
    }
}

#[test]
fn a_variable_leaves_the_rest_of_the_file_as_it_is() {
    let sample = include_str!("../../deploy/rdmapulse.toml");
    let odd = "\u{feff}rdma.rails = { 'mlx5_0:1' = 'A' }\r\npeers.zones = { 'Rack.1' = 'n1' }\r\n[[probes]]\r\nflow_labels = 4";
    for text in [sample, odd] {
        let expected = Config { zone: "z".into(), ..parse(text, &[]).unwrap() };
        assert_eq!(parse(text, &[("RDMAPULSE_ZONE", "z")]), Ok(expected));
    }
}

fn warnings(name: &str) -> Vec<String> {
    Source { file: None, environment: vec![(name.into(), "x".into())], ..Source::default() }.warnings()
}

#[test]
fn a_variable_that_nearly_spells_a_key_is_told_the_right_name() {
    for (name, meant) in [
        ("RDMAPULSE_HTTP_LISTEN", "HTTP__LISTEN"),
        ("RDMAPULSE_HTTP_LISTN", "HTTP__LISTEN"),
        ("RDMAPULSE_CONTROL_KEY_FILE", "CONTROL__KEY_FILE"),
        ("RDMAPULSE_PROBES_2_DEADLINE", "PROBES__2__DEADLINE"),
        ("RDMAPULSE_PROBE_DEADLINE", "PROBES__0__DEADLINE"),
        ("RDMAPULSE_BASELINE_THRESHOLDS_P99", "BASELINE__THRESHOLDS__P99"),
        ("RDMAPULSE_GPU_MAP_MLX5_0", "GPU__MAP__MLX5_0"),
        ("RDMAPULSE_STATEDIR", "STATE_DIR"),
        ("RDMAPULSE_NDOE", "NODE"),
        ("RDMA_PULSE_GPU__BUDGET", "GPU__BUDGET"),
        ("rdmapulse_zone", "ZONE"),
    ] {
        let expected = format!("{name} is ignored, since it names no key; did you mean RDMAPULSE_{meant}?");
        assert_eq!(warnings(name), [expected]);
    }
}

#[test]
fn variables_that_are_right_or_of_kubernetes_get_no_warning() {
    let ours = ["HTTP__LISTEN", "NODE", "CONFIG", "LOG_FORMAT", "TOKEN_FILE", "CA_FILE", "LEGACY", "TEST_BINARY"];
    let services = ["", "HTTP_", "CONTROL_", "METRICS_", "PEERS_", "GPU_", "RDMA_", "NODE_"];
    let of_a_service =
        ["PORT", "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_9785_TCP", "PORT_9785_TCP_ADDR"];
    let kubernetes = services.into_iter().flat_map(|service| of_a_service.map(|name| format!("{service}{name}")));
    for name in ours.map(String::from).into_iter().chain(kubernetes) {
        assert_eq!(warnings(&format!("RDMAPULSE_{name}")), [""; 0]);
    }
    assert_eq!(warnings("HTTP_LISTEN"), [""; 0]);
}

#[test]
fn a_bad_variable_is_named() {
    for (name, value, expected) in [
        ("RDMAPULSE_HTTP__LISTN", ":1", "`listen`"),
        ("RDMAPULSE_GPU__LAUNCH_LIMIT", "2", "no unit"),
        ("RDMAPULSE_PEERS__STATIC", "a,b/c", "not a peer"),
        ("RDMAPULSE_PROBES__99999999999__SIZE", "8", "from 0 to 1"),
        ("RDMAPULSE_PROBES__WRITE__SIZE", "8", "from 0 to 1"),
        ("RDMAPULSE_PROBES__0__OP", "wrote", "`write-imm`"),
        ("RDMAPULSE_PROBES__0__POSTING", "late", "`staged`"),
        ("RDMAPULSE_METRICS__DETAIL", "some", "`fleet`"),
        ("RDMAPULSE_PROBES__0__BURST", "many", "an integer"),
        ("RDMAPULSE_PROBES__0__BURST", "1.5", "an integer"),
        ("RDMAPULSE_RDMA__PKEY", "1.5", "an integer"),
        ("RDMAPULSE_RDMA__PKEY", "0x18001", "16 bit"),
        ("RDMAPULSE_CPU__AFFINITY", "2,-3", "an integer"),
        ("RDMAPULSE_CPU__AFFINITY", "[2.5]", "an integer"),
        ("RDMAPULSE_DEDICATED", "perhaps", "a boolean"),
        ("RDMAPULSE_HTP__LISTEN", ":1", "`http`"),
    ] {
        let message = parse("", &[(name, value)]).unwrap_err().0;
        assert!(message.starts_with(name) && message.contains(expected), "{message}");
    }
}

#[test]
fn the_cost_warns_of_what_will_not_fit() {
    let cost = |text| Cost(&parse(text, &[]).unwrap(), 2).to_string();
    let default = cost("peers.static = ['a', 'b']");
    assert!(default.contains("64 pings/s") && default.contains("0.099%") && !default.contains("warning"), "{default}");
    assert!(cost("[[probes]]\ninterval = '100ms'").contains("over gpu.budget"));
    assert!(cost("[[probes]]\nburst = 200").contains("gpu.launch_limit"));
}
