//! The `ctrlog` binary. All logic is in the library.

fn main() -> std::process::ExitCode {
    ctrlog::main()
}
