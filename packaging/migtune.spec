# packaging/build defines the macros that begin with migtune_, and has already laid out the files.
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _binary_payload w3.xzdio
%global _build_id_links none
%global __os_install_post %{nil}
%global debug_package %{nil}

Name: migtune
Version: %{migtune_version}
Release: 1
Summary: NVIDIA MIG right-sizing for GPU clusters
License: Apache-2.0

%description
%{migtune_summary}.

%install
mkdir -p "%{buildroot}"
cp -a "%{migtune_files}" "%{buildroot}/usr"

%files
/usr/bin/migtune
/usr/lib/systemd/system/migtune*
/usr/lib/tmpfiles.d/migtune.conf
/usr/share/migtune
/usr/share/doc/migtune
/usr/share/man/man1/migtune*
/usr/share/bash-completion/completions/migtune
/usr/share/zsh/site-functions/_migtune
/usr/share/fish/vendor_completions.d/migtune.fish

# In each script, $1 is the number of versions that will be installed when the script's own step is done.
%post
%(cat "%{migtune_hooks}")
after_install
if [ "$1" -gt 1 ]; then restart_running; fi

%preun
%(cat "%{migtune_hooks}")
if [ "$1" -eq 0 ]; then before_removal; fi

%postun
%(cat "%{migtune_hooks}")
reload_units
