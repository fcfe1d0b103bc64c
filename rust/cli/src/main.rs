fn main() -> std::process::ExitCode {
    heartwood_cli::main()
}
