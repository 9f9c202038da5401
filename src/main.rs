//! The `couplet` command.

fn main() -> std::process::ExitCode {
    couplet::cli::main(std::env::args_os().collect()).into()
}
