Name:           tally
Version:        1.0
Release:        1%{?dist}
Summary:        Counts lines and words
License:        MIT
Source0:        main.c
Patch0:         show-words.patch
BuildRequires:  gcc
BuildRequires:  pkgconfig(tally) >= 1.0

%bcond_without check

%description
Prints how many lines and words its standard input has.

%prep
%setup -q -c -T
cp -p %{SOURCE0} .
%autopatch -p1

%build
gcc %{optflags} -o tally main.c $(pkg-config --cflags --libs tally)

%install
install -D -m 755 -t %{buildroot}%{_bindir} tally

%check
%if %{with check}
test "$(echo one two | ./tally)" = "1 lines, 2 words"
%endif

%files
%{_bindir}/tally
