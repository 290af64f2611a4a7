//! What a process has used, from Linux's /proc.

/// User and system seconds, of the process and its living children.
pub(crate) fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let read =
        |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let stat = read("stat");
    let after_name = stat.rsplit_once(") ").map_or("", |(_, fields)| fields);
    let ticks: f64 =
        after_name.split(' ').skip(11).take(4).map(|field| field.parse::<f64>().unwrap()).sum();
    let children = read(&format!("task/{pid}/children"));
    ticks / TICKS_PER_SECOND
        + children.split_whitespace().map(|child| cpu_seconds(child.parse().unwrap())).sum::<f64>()
}

pub(crate) fn peak_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    // A process that has ended has no such line.
    let Some(line) = status.lines().find(|line| line.starts_with("VmHWM")) else { return 0.0 };
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
