// The C++ workload: much of the standard library over many element types, so that there are deep inline chains and
// long mangled names.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

static std::mt19937 chance(1);

static std::string word() {
    std::string text(1 + chance() % 20, ' ');
    std::generate(text.begin(), text.end(), [] { return char('a' + chance() % 6); });
    return text;
}

template <int N> struct Record {
    std::tuple<int, std::string, std::variant<long, std::string>> fields{chance() % 50, word(), long(N)};
    bool operator<(const Record &other) const { return fields < other.fields; }
};

template <int N> static size_t containers() {
    std::vector<Record<N>> records(50 + chance() % 200);
    std::stable_sort(records.begin(), records.end());
    std::shuffle(records.begin(), records.end(), chance);
    std::deque<Record<N>> queue(records.begin(), records.end());
    std::sort(queue.begin(), queue.end());
    std::list<Record<N>> list(records.begin(), records.end());
    list.sort();
    std::map<Record<N>, std::set<std::string>> tree;
    std::unordered_map<std::string, std::vector<std::shared_ptr<Record<N>>>> table;
    for (auto &record : records) {
        tree[record].insert(word());
        table[std::get<1>(record.fields).substr(0, 2)].push_back(std::make_shared<Record<N>>(record));
    }
    return tree.size() + table.size() + list.size() + queue.size();
}

static size_t text() {
    std::ostringstream out;
    for (int n = 0; n < 40; n++) out << word() << ' ' << chance() / 7.0 << '\n';
    std::regex pattern("(" + word().substr(0, 2) + "|[b-d]{2,4})+[a-f]*\\s(\\d+)(\\.\\d*)?");
    return std::regex_replace(out.str(), pattern, "$2:$1").size();
}

template <int... N> static std::vector<std::function<size_t()>> jobs(std::integer_sequence<int, N...>) {
    return {containers<N>..., text, text, text, text};
}

int main() {
    auto all = jobs(std::make_integer_sequence<int, 12>());
    size_t sum = 0;
    for (int n = 0; n < 30000; n++) sum += all[chance() % all.size()]();
    std::printf("%zu\n", sum);
}
