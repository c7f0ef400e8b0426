Name:           libtally
Version:        1.0
Release:        1%{?dist}
Summary:        Library that counts lines and words
License:        MIT
Source0:        tally.c
Source1:        tally.h
BuildRequires:  gcc

%description
A small C library that counts the lines and words of a stream.

%package devel
Summary:        Header and pkg-config file for libtally
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
What a program needs to be built against libtally.

%prep
%setup -q -c -T
cp -p %{sources} .

%build
gcc %{optflags} -fPIC -shared -Wl,-soname,libtally.so.1 -o libtally.so.1 tally.c
cat > tally.pc <<PC
Name: tally
Description: %{summary}
Version: %{version}
Libs: -ltally
PC

%install
install -D -m 755 -t %{buildroot}%{_libdir} libtally.so.1
ln -s libtally.so.1 %{buildroot}%{_libdir}/libtally.so
install -D -m 644 -t %{buildroot}%{_includedir} tally.h
install -D -m 644 -t %{buildroot}%{_libdir}/pkgconfig tally.pc

%files
%{_libdir}/libtally.so.1

%files devel
%{_includedir}/tally.h
%{_libdir}/libtally.so
%{_libdir}/pkgconfig/tally.pc
