//! A TCP connection whose receive buffer is as large as the kernel allows.

use std::io;
use std::sync::LazyLock;

use tokio::net::{TcpSocket, TcpStream, lookup_host};

const LARGE_BUFFER: u32 = 4 << 20;

/// Asking ends the kernel's own tuning, so it is done only where `net.core.rmem_max` grants it.
static IS_GRANTED: LazyLock<bool> = LazyLock::new(|| {
    let granted = TcpSocket::new_v4().and_then(|probe| {
        probe.set_recv_buffer_size(LARGE_BUFFER).and_then(|()| probe.recv_buffer_size())
    });
    granted.is_ok_and(|bytes| bytes >= LARGE_BUFFER)
});

/// A read of fewer bytes shows that the buffer was not full, and so held the broker back in nothing.
pub(super) fn surely_holds() -> usize {
    if *IS_GRANTED { 512 << 10 } else { 32 << 10 }
}

pub(super) async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in lookup_host((host, port)).await? {
        let attempt = async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            if *IS_GRANTED {
                socket.set_recv_buffer_size(LARGE_BUFFER)?;
            }
            socket.set_nodelay(true)?;
            socket.connect(address).await
        };
        outcome = attempt.await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
