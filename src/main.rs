fn main() -> std::process::ExitCode {
    stowage::run(std::env::args_os())
}
