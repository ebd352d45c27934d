//! Peers as people list them in a file: one to a line, in Slurm's ranges, in a table, or for an MPI launcher.

use super::columns::{Fields, LastField};
use super::member::Member;
use crate::base::address::{CONTROL_PORT, addresses};
use crate::base::files;
use crate::base::host_ranges::MAX_HOSTS;
use crate::base::names::check_name;
use crate::base::text::printable;

pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Parsing stops after this many bad lines, since the file is probably not a peers file. Each bad line can be costly,
/// because it may list thousands of hosts before its mistake.
const MAX_BAD_LINES: usize = 100;

/// Settings of Open MPI, MPICH, Torque and DeepSpeed that say how to start a job on a host, and not where the host is.
const LAUNCHER_KEYS: [&str; 12] = [
    "slots",
    "max_slots",
    "max-slots",
    "slots_max",
    "count",
    "cpu",
    "np",
    "gpus",
    "binding",
    "ifhn",
    "user",
    "username",
];
/// What a spreadsheet or `sinfo` calls a column of hosts.
const HEADINGS: [&str; 10] =
    ["host", "hosts", "hostname", "hostnames", "node", "nodes", "nodelist", "name", "address", "ip"];

/// What a peers file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The members of the lines that are valid.
    pub members: Vec<Member>,
    /// What is wrong with the first bad line.
    pub problem: Option<String>,
    /// What was made of each line that could be read in another way.
    pub notes: Vec<String>,
}

/// A line, with what is neither a host nor a bare zone taken out of its fields.
struct Line<'a> {
    fields: Fields<'a>,
    /// The zone of `zone=NAME`.
    zone: Option<&'a str>,
    notes: Vec<String>,
}

impl<'a> Line<'a> {
    fn of(entry: &'a str) -> Result<Self, String> {
        // An item of a YAML or Markdown list starts with a dash.
        let mut fields = Fields::of(entry.strip_prefix("- ").unwrap_or(entry));
        if is_heading(&fields) {
            return Err(format!(
                "it looks like the heading of a table; keep one heading, on the first line, over a column of hosts and \
                 one of zones. For a host of that name, write \"{}:{CONTROL_PORT}\"",
                fields.all[0]
            ));
        }
        let (mut zone, mut left_out) = (None, Vec::new());
        if let [_, count, queue, _] = fields.all[..]
            && count.parse::<u32>().is_ok()
            && queue.contains('@')
        {
            // Grid Engine writes the slots, the queue and the processors after each host.
            left_out = fields.all.split_off(1);
        }
        let first_setting = fields.all.iter().position(|field| field.contains('=')).unwrap_or(fields.all.len());
        for setting in fields.all.split_off(first_setting) {
            match setting.split_once('=').map(|(key, value)| (key.to_ascii_lowercase(), value)) {
                Some((key, value)) if key == "zone" && zone.is_none() => zone = Some(value.trim_matches(['"', '\''])),
                Some((key, _)) if LAUNCHER_KEYS.contains(&&*key) => left_out.push(setting),
                _ => {
                    return Err(format!(
                        "{:?} is not a setting that is known here; remove it, or write a zone like \"zone=rack1\"",
                        printable(setting)
                    ));
                }
            }
        }
        for field in &mut fields.all {
            if let Some((user, host)) = field.split_once('@').filter(|(user, _)| !user.contains([':', '/'])) {
                left_out.push(&field[..=user.len()]);
                *field = host;
            }
        }
        fields.first_spaced = fields.first_spaced.filter(|&index| index < fields.all.len());
        let note =
            (!left_out.is_empty()).then(|| format!("{} is for a job launcher, and is left out", left_out.join(" ")));
        Ok(Self { fields, zone, notes: note.into_iter().collect() })
    }

    fn members(&mut self) -> Result<Vec<Member>, String> {
        if self.zone.is_none() && self.fields.all.len() > 1 {
            match self.fields.last_field()? {
                LastField::Host { note } => self.notes.extend(note),
                LastField::Zone { note } => {
                    self.zone = self.fields.all.pop();
                    self.notes.extend(note);
                }
            }
        }
        self.zone.map_or(Ok(()), |zone| check_name("the zone", zone))?;
        let zone = self.zone.unwrap_or_default();
        Ok(addresses(&self.fields.all.join(" "))?.into_iter().map(|it| Member::listed(it, zone.into())).collect())
    }
}

fn is_heading(fields: &Fields) -> bool {
    fields.all.first().is_some_and(|first| HEADINGS.iter().any(|heading| heading.eq_ignore_ascii_case(first)))
}

/// The number of the first line, if it holds the headings of a column of hosts and at most one of zones.
fn heading(text: &str) -> Option<usize> {
    let (number, fields) = files::entries(text).next().map(|(number, entry)| (number, Fields::of(entry)))?;
    (is_heading(&fields) && fields.all.len() <= 2).then_some(number)
}

/// Reads lines of `HOSTS [ZONE]`. A bad line costs only its own peers, unless there are very many.
pub fn parse(text: &str) -> Listing {
    let (mut listing, mut bad_lines, heading) = (Listing::default(), 0, heading(text));
    listing.notes.extend(heading.map(|number| format!("line {number}: it is read as a heading, and not as a host")));
    for (number, entry) in files::entries(text).filter(|&(number, _)| Some(number) != heading) {
        let mut note_problem = |why| _ = listing.problem.get_or_insert(format!("line {number}: {why}"));
        match Line::of(entry).and_then(|mut line| Ok((line.members()?, line.notes))) {
            Ok((members, _)) if listing.members.len() + members.len() > MAX_HOSTS => {
                note_problem(format!("the file lists more than {MAX_HOSTS} hosts"));
                break;
            }
            Ok((members, notes)) if !members.is_empty() => {
                listing.members.extend(members);
                listing.notes.extend(notes.iter().map(|note| format!("line {number}: {}", printable(note))));
            }
            // An empty row of a spreadsheet.
            Ok(_) if !entry.contains('=') => {}
            result => {
                note_problem(result.err().unwrap_or("it names no host".into()));
                bad_lines += 1;
            }
        }
        if bad_lines == MAX_BAD_LINES {
            let stop = format!("; after {MAX_BAD_LINES} bad lines, nothing past line {number} was read");
            listing.problem = listing.problem.map(|first| first + &stop);
            break;
        }
    }
    listing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("gpu-1 rack1\ngpu-2 rack1\ngpu-7 rack1\n2001:db8::7\n");
        assert_eq!((clean.members.len(), &clean.problem), (4, &None));
        assert_eq!(parse("# ours\r\n\r\n  GPU-[1, 2], gpu-7:18585\t rack1 # new\r\n[2001:DB8::7]"), clean);
        assert_eq!(parse("# ours\rgpu-[1-2,7] rack1\r2001:db8::7"), clean);
    }

    #[test]
    fn lists_that_people_keep_give_the_peers_of_a_clean_one() {
        let (plain, zoned) = (parse("node01\nnode02\n"), parse("node01 rack1\nnode02 rack1\n"));
        assert!(plain.notes.is_empty() && zoned.notes.is_empty());
        for (text, clean, note) in [
            (
                "node01 slots=8 max_slots=16\nnode02 slots=8",
                &plain,
                "line 1: slots=8 max_slots=16 is for a job launcher",
            ),
            ("root@node01\nroot@node02", &plain, "line 1: root@ is for"),
            ("node01 8 all.q@node01 UNDEFINED\nnode02 8 all.q@node02 UNDEFINED", &plain, "line 1: 8 all.q@node01"),
            ("node01 node02", &plain, "line 1: node02 is read as a host"),
            ("HOSTNAMES\nnode01\nnode02", &plain, "line 1: it is read as a heading"),
            ("node01,node02", &plain, ""),
            ("- node01\n- 'node02'", &plain, ""),
            ("node01,rack1\nnode02,rack1", &zoned, "line 1: rack1 is read as a zone"),
            ("host;zone\n\"node01\";\"rack1\"\n;\nnode02; rack1;", &zoned, "line 1: it is read as a heading"),
            ("node01 node02 rack1", &zoned, ""),
            ("node[01-02] zone=rack1 slots=8", &zoned, "line 1: slots=8"),
        ] {
            let listing = parse(text);
            assert_eq!((&listing.members, &listing.problem), (&clean.members, &None), "{text}");
            let first = listing.notes.first().map_or("", String::as_str);
            assert!(first.starts_with(note) && first.is_empty() == note.is_empty(), "{text}: {first}");
        }
    }

    #[test]
    fn a_doubtful_reading_is_noted_and_an_ambiguous_table_is_refused() {
        for (text, zone, note) in [
            ("alpha beta", "beta", "beta is read as a zone"),
            ("node01 8\nnode02 8", "8", "not as a count"),
            ("gpu-1,gpu-2,login1", "", "login1 is read as a host"),
        ] {
            let Listing { members, notes, .. } = parse(text);
            assert!(members[0].zone == zone && notes[0].contains(note), "{text}: {members:?} {notes:?}");
        }
        for text in [
            "node01,east",
            "node01,east\nnode02,east",
            "node01,east\nnode02,west",
            "node01,192.0.2.1\nnode02,192.0.2.2",
        ] {
            let problem = parse(text).problem.unwrap();
            assert!(problem.starts_with("line 1") && problem.contains("could be a host, a zone"), "{problem}");
        }
    }

    #[test]
    fn a_list_as_slurm_writes_it_is_all_hosts_unless_it_ends_in_the_word_for_a_zone() {
        assert_eq!(["gpu-[1-2],login1", "gpu-[1-2],rack1"].map(|text| parse(text).members.len()), [3, 2]);
    }

    #[test]
    fn a_bad_line_is_named_and_costs_no_other() {
        for (bad, cause) in [
            ("gpu-[9", "no ]"),
            ("b rack1 rack2", "at most a zone"),
            ("b ansible_host=192.0.2.7", "not a setting"),
            ("b 192.0.2.7", "another name of"),
            ("b r\u{202e}1", "printable"),
            ("slots=8", "no host"),
            ("host,zone", "heading"),
            ("b,rack1,row2,blue", "could be a host"),
            ("8", "not a peer"),
            ("http://b", "not a peer"),
            ("192.0.2.[008-010]", "not a peer"),
        ] {
            let Listing { members, problem, .. } = parse(&format!("a\n{bad}\nc"));
            let problem = problem.unwrap();
            assert!(members.len() == 2 && problem.starts_with("line 2") && problem.contains(cause), "{problem}");
        }
        assert_eq!(parse(&format!("a\n{}c", "b:x\n".repeat(MAX_BAD_LINES))).members.len(), 1);
        assert!(parse(&"n[1-60000]\n".repeat(100_000)).problem.unwrap().contains("line 2: the file lists more"));
    }

    #[test]
    fn a_line_means_the_same_whatever_the_other_lines_are() {
        let lines =
            ["gpu1 gpu9", "gpu2 gpu9", "gpu3,east", "gpu4,east", "gpu5 leaf1", "leaf2", "n1 gpu7", "a[1-2],b[1-2]"];
        let alone = lines.map(|line| parse(line).members);
        assert_eq!(alone.each_ref().map(Vec::len), [2, 2, 0, 0, 1, 1, 1, 4]);
        assert_eq!(
            parse(&lines.join(
                "
"
            ))
            .members,
            alone.concat()
        );
    }
}
