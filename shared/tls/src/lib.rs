//! Certificates from PEM files. They are read for each connection, so a renewed one needs no restart.

use std::path::Path;

use culvert_model::{Fault, OrWait};
use native_tls::{Certificate, Identity, TlsConnector, TlsConnectorBuilder};
use openssl::pkey::PKey;

#[derive(Clone, Copy)]
pub struct Files<'a> {
    /// In place of the system's roots.
    pub ca: Option<&'a Path>,
    pub certificate: Option<&'a Path>,
    /// Without it, the key is in the certificate's file.
    pub key: Option<&'a Path>,
}

impl Files<'_> {
    pub fn are_given(self) -> bool {
        self.ca.is_some() || self.certificate.is_some()
    }

    pub fn validate(self) -> Result<(), String> {
        if self.key.is_some() && self.certificate.is_none() {
            return Err("key_file is given without cert_file".to_owned());
        }
        Ok(())
    }

    /// It verifies the server's chain and name.
    pub fn connector(self) -> Result<TlsConnectorBuilder, Fault> {
        let read = |file: &Path| std::fs::read(file).or_wait_for(file.display());
        let mut tls = TlsConnector::builder();
        if let Some(file) = self.ca {
            let roots = Certificate::stack_from_pem(&read(file)?).or_wait_for(file.display())?;
            if roots.is_empty() {
                return Err(Fault::waiting_for(file.display(), "it holds no PEM block"));
            }
            tls.disable_built_in_roots(true);
            for root in roots {
                tls.add_root_certificate(root);
            }
        }
        if let Some(file) = self.certificate {
            let key_file = self.key.unwrap_or(file);
            // native-tls takes only PKCS #8, and cert-manager writes PKCS #1.
            let key = PKey::private_key_from_pem_passphrase(&read(key_file)?, b"")
                .and_then(|key| key.private_key_to_pem_pkcs8())
                .map_err(|_| {
                    Fault::waiting_for(key_file.display(), "it holds no unencrypted PEM key")
                })?;
            tls.identity(Identity::from_pkcs8(&read(file)?, &key).or_wait_for(file.display())?);
        }
        Ok(tls)
    }
}
