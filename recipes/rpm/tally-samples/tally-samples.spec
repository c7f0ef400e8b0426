Name:           tally-samples
Version:        1.0
Release:        1%{?dist}
Summary:        A text to count
License:        MIT
Source0:        order.txt
BuildArch:      noarch
BuildRequires:  tally-rpm-macros
Provides:       tally-text

%description
A sample text for tally-report.

%install
install -D -m 644 -t %{buildroot}%{tally_datadir} %{SOURCE0}

%files
%{tally_datadir}
