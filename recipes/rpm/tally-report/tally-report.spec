Name:           tally-report
Version:        1.0
Release:        1%{?dist}
Summary:        Counts the words of every sample text
License:        MIT
Source0:        tally-report.sh
BuildArch:      noarch
BuildRequires:  (tally >= 1.0 with tally < 2)
BuildRequires:  tally-text
Requires:       tally
Requires:       tally-text

%description
Runs tally on each sample text.

%install
install -D -m 755 %{SOURCE0} %{buildroot}%{_bindir}/tally-report

%check
%{buildroot}%{_bindir}/tally-report | grep -x 'order.txt: 2 lines, 19 words'

%files
%{_bindir}/tally-report
