# scripts/package fills this in, and gives it a finished tree.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: rdmapulse
Version: @VERSION@
Release: 1
Summary: @SUMMARY@
License: Apache-2.0
Packager: @PACKAGER@
# By library, since RHEL and SLES name the packages differently.
AutoReqProv: no
Requires: libc.so.6(GLIBC_@GLIBC@)(64bit), libgcc_s.so.1()(64bit), libibverbs.so.1()(64bit)
Recommends: libmlx5.so.1()(64bit)
Requires(post): systemd

%description
It keeps RDMA queue pairs alive between hosts, times a few round trips each
second from a CUDA kernel or the CPU, and exports latency, jitter and errors.

%install
cp -a "%{tree}" "%{buildroot}/usr"

%post
/usr/share/rdmapulse/post-install

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl disable --now rdmapulse.service || :; fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi

%files
%defattr(-,root,root,-)
/usr/bin/rdmapulse
/usr/include/rdmapulse.h
/usr/lib/systemd/system/rdmapulse.service
/usr/lib/sysusers.d/rdmapulse.conf
/usr/lib/tmpfiles.d/rdmapulse.conf
/usr/share/rdmapulse
/usr/share/bash-completion/completions/rdmapulse
/usr/share/fish/vendor_completions.d/rdmapulse.fish
/usr/share/zsh/site-functions/_rdmapulse
%doc /usr/share/doc/rdmapulse
%doc /usr/share/man/man1/rdmapulse.1.gz
