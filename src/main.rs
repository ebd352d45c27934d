//! The `rdmapulse` command.

fn main() -> std::process::ExitCode {
    rdmapulse::cli::main()
}
