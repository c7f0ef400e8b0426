Name:           tally-rpm-macros
Version:        1.0
Release:        1%{?dist}
Summary:        Macros for packages of sample texts
License:        MIT
BuildArch:      noarch

%description
Defines %%tally_datadir, where sample texts are installed.

%install
mkdir -p %{buildroot}%{_rpmmacrodir}
echo '%%tally_datadir %%{_datadir}/tally' > %{buildroot}%{_rpmmacrodir}/macros.tally

%files
%{_rpmmacrodir}/macros.tally
